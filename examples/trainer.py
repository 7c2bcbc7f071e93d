"""A small torch trainer for Rollout's batches, with three losses.

    python examples/trainer.py TASKS --model M --checkpoint ~/.rollout/checkpoints/latest

Every array is aligned with the trained tokens, and `loss_weights` does all the averaging.
"""

import copy
from pathlib import Path
from typing import Literal

import cyclopts
import torch
from transformers import AutoModelForCausalLM

import rollout

Loss = Literal["policy", "windows", "distil"]

CLIP = 0.2
RATIO_BOUNDS = (0.5, 2.0)
KL_WEIGHT, ENTROPY_WEIGHT = 0.01, 0.001


def clipped(new, old, advantages):
    """PPO's policy gradient."""
    ratio = (new - old).exp()
    return -torch.min(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)


def windowed(new, distribution, reference, tokens):
    """A window is older than the weights, so the ratio to its sampler corrects or drops a token."""
    old = new.detach()  # one optimiser step for each batch
    ratio = (old - tokens["logprobs"]).exp()
    correction = ratio * ((RATIO_BOUNDS[0] <= ratio) & (ratio <= RATIO_BOUNDS[1]))
    kl = (reference - new).exp() - (reference - new) - 1
    entropy = -(distribution.exp() * distribution).sum(-1)
    gradient = correction * clipped(new, old, tokens["advantages"])
    return gradient + KL_WEIGHT * kl - ENTROPY_WEIGHT * entropy


def reverse_kl(new, distribution, tokens):
    """Over the teacher's top k with both sides renormalised, or else on the sampled token."""
    if "teacher_top_ids" in tokens:
        student = distribution.gather(1, tokens["teacher_top_ids"]).log_softmax(-1)
        teacher = tokens["teacher_top_logprobs"].log_softmax(-1)
        kl = (student.exp() * (student - teacher)).sum(-1)
    else:
        kl = (new - tokens["teacher_logprobs"]).detach() * (new - new.detach()).exp()
    return kl * tokens["teacher_mask"]


class Trainer:
    def __init__(self, model: str, loss: Loss, *, rate: float = 1e-4, layers: int | None = None):
        """With `layers`, only that many of the last are trained."""
        self.model, self.loss = AutoModelForCausalLM.from_pretrained(model, dtype="float32"), loss
        self.reference = copy.deepcopy(self.model) if loss == "windows" else None
        if layers:
            self.model.requires_grad_(False).model.layers[-layers:].requires_grad_(True)
        self.trained = [each for each in self.model.parameters() if each.requires_grad]
        self.optimiser = torch.optim.AdamW(self.trained, lr=rate, fused=True)

    def step(self, batch: rollout.Batch) -> float:
        """Take one optimiser step, and return the loss."""
        weights = "teacher" if self.loss == "distil" else "episode"
        arrays = batch.pack(tensors="torch", weights=weights)
        rows = torch.arange(len(arrays["input_ids"]))
        if self.loss == "policy":  # a row with no advantage has no gradient
            rows = rows[arrays["advantages"].any(1)]
        total = 0.0
        for chunk in rows.split(8) if len(rows) else ():
            loss = self._loss({name: each[chunk] for name, each in arrays.items()}, batch.sampling)
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(self.trained, 1)
        self.optimiser.step()
        self.optimiser.zero_grad()
        return total

    def _loss(self, arrays, sampling):
        mask = arrays["loss_mask"]
        tokens = {name: each[mask] for name, each in arrays.items() if each.dim() > 1}

        def predict(model):
            length = arrays["attention_mask"].sum(1).max()
            hidden = model.model(arrays["input_ids"][:, : length - 1], use_cache=False)[0]
            logits = model.lm_head(hidden[mask[:, 1:length]]) / (sampling["temperature"] or 1)
            if (allowed := tokens.get("sampling_mask")) is not None:
                allowed = allowed.where(allowed >= 0, allowed[:, :1])
                logits = torch.full_like(logits, -1e4).scatter(1, allowed, 0) + logits
            distribution = logits.log_softmax(-1)
            return distribution.gather(1, tokens["input_ids"][:, None])[:, 0], distribution

        new, distribution = predict(self.model)
        if self.loss == "policy":
            losses = clipped(new, tokens["logprobs"], tokens["advantages"])
        elif self.loss == "windows":
            with torch.no_grad():
                reference, _ = predict(self.reference)
            losses = windowed(new, distribution, reference, tokens)
        else:
            losses = reverse_kl(new, distribution, tokens)
        return (losses * tokens["loss_weights"]).sum()


def main(
    tasks: Path,
    *,
    model: str,
    checkpoint: Path,
    loss: Loss = "policy",
    groups: int = 4,
    server: str = "localhost:50051",
):
    trainer = Trainer(model, loss, rate=1e-6)
    options = {
        "policy": {"samples": 8},
        "windows": {"windows": True, "stragglers": "drop"},
        "distil": {"teacher_top_k": 16},
    }
    with rollout.Client(server) as client:
        run = client.submit(tasks, max_staleness=1, **options[loss])
        for step, batch in enumerate(run.batches(groups=groups)):
            print(f"step {step}: loss {trainer.step(batch):.4f}")
            trainer.model.save_pretrained(checkpoint)
            batch.ack(step=step)
            client.publish(checkpoint)


if __name__ == "__main__":
    cyclopts.run(main)

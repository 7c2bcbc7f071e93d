"""From logits to the distribution that a token is drawn from, in vLLM's order of steps."""

from collections.abc import Sequence
from typing import Any

import torch

from rollout.engines import Request


def sampling_logprobs(logits: Any, request: Request, reply: Sequence[int]) -> Any:
    """Over the vocabulary, with -inf where top-k or top-p rules a token out."""
    sampling = request.sampling
    if sampling.penalises:
        logits = _penalised(logits, request, reply)
    logits = logits / (sampling.temperature or 1)
    if sampling.truncates:
        best, ids = logits.topk(min(sampling.top_k or len(logits), len(logits)))
        if sampling.top_p < 1:
            shares = best.softmax(-1)
            kept = shares.cumsum(-1) - shares < sampling.top_p
            best, ids = best[kept], ids[kept]
        logits = torch.full_like(logits, -torch.inf).scatter(0, ids, best)
    return logits.log_softmax(-1)


def _penalised(logits: Any, request: Request, reply: Sequence[int]) -> Any:
    def count(tokens: Any) -> Any:
        ids = torch.tensor(tokens, dtype=torch.long, device=logits.device)
        return ids.bincount(minlength=len(logits))

    sampling, counts = request.sampling, count(reply)
    seen = counts + count(request.prompt.array()) > 0
    penalty = sampling.repetition_penalty
    logits = torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits)
    return logits - sampling.frequency_penalty * counts - sampling.presence_penalty * (counts > 0)

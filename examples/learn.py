"""Teaches SmolLM2-135M to read a file in a sandbox and report its secret word, on the CPU.

Each seed trains with rewards. The last one's model then teaches a fresh student. Exits with 1
unless every held-out reward rises from under 0.2 to at least 0.7, and the KL to the teacher falls.
"""

import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import cyclopts
import torch
from trainer import Trainer
from transformers import AutoTokenizer

import rollout
from rollout.records.settings import Settings
from rollout.server.background import background_service

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GROUPS, SAMPLES = 2, 8
MASTERED = 0.9  # the mean reward of two steps that ends training
FILES = "data info log memo list plan todo key text code item file doc page card note"
WORDS = """apple river stone cloud tiger lemon piano garden rocket candle forest silver window
bridge honey planet butter castle pepper island mirror rabbit coffee dragon hammer orange
pencil winter bottle monkey desert violin"""
PLAY = {
    "temperature": 0.7,
    "max_tokens": 16,
    "max_turns": 2,
    "stop": ["\n```"],
    "system_prompt": "",
}


def task(name: str, word: str) -> dict:
    def ask(file: str) -> dict:
        return {"role": "user", "content": f"Read {file} and tell me the secret word."}

    example = [
        ask("a.txt"),
        {"role": "assistant", "content": "```bash\ncat a.txt\n```"},
        {"role": "user", "content": "<output>\nmaple\n</output>"},
        {"role": "assistant", "content": "maple"},
    ]
    return {
        "prompt": [*example, ask(f"{name}.txt")],
        "files": {f"{name}.txt": word},
        "grader": {"kind": "answer", "answer": word},
    }


def draw_tasks(seed: int, count: int) -> tuple[list[dict], list[dict]]:
    """Tasks to train on, and tasks with other files and other words."""
    draw = random.Random(seed)
    names, words = FILES.split(), WORDS.split()
    draw.shuffle(names)
    draw.shuffle(words)
    training = [task(draw.choice(names[8:]), draw.choice(words[8:])) for _ in range(count)]
    return training, list(map(task, names[:8], words[:8]))


@contextmanager
def service(folder: Path, **more) -> Iterator[rollout.Client]:
    settings = Settings(model=MODEL, home=folder, checkpoint_roots=[folder], concurrency=32, **more)
    with background_service(settings) as started, rollout.Client(started.grpc) as client:
        yield client


def evaluate(client: rollout.Client, tasks: list[dict]) -> float:
    return client.submit(tasks, samples=4, evaluation=True, **PLAY).wait().mean_reward


def train(client: rollout.Client, trainer: Trainer, checkpoint: Path, tasks: list[dict], **options):
    """Yield each step's mean reward and loss, until the tasks are used up or mastered."""
    run = client.submit(tasks, max_staleness=0, **PLAY | options)
    rewards = [0.0]
    for step, batch in enumerate(run.batches(groups=GROUPS)):
        loss = trainer.step(batch)
        trainer.model.save_pretrained(checkpoint)
        batch.ack(step=step)
        client.publish(checkpoint)
        rewards.append(mean(episode.reward for episode in batch.episodes))
        yield rewards[-1], loss
        if mean(rewards[-2:]) > MASTERED:
            break
    run.cancel()


def report(label: str, values: Iterator[float]) -> list[float]:
    print(f"  {label}:", end="", flush=True)
    seen = []
    for value in values:
        print(f" {value:.2f}", end="", flush=True)
        seen.append(value)
    print()
    return seen


def main(*, seeds: tuple[int, ...] = (1, 2, 3), steps: int = 30, distil_steps: int = 5):
    began, passed = time.monotonic(), True
    with tempfile.TemporaryDirectory() as temporary:
        for seed in seeds:
            torch.manual_seed(seed)
            folder, (tasks, held_out) = Path(temporary, str(seed)), draw_tasks(seed, steps * GROUPS)
            print(f"seed {seed}")
            with service(folder) as client:
                before, trainer = evaluate(client, held_out), Trainer(MODEL, "policy", layers=8)
                curve = train(client, trainer, folder / "model", tasks, samples=SAMPLES)
                report("reward by step", (reward for reward, _ in curve))
                after = evaluate(client, held_out)
            print(f"  held-out reward: {before:.2f} to {after:.2f}")
            passed &= before < 0.2 and after >= 0.7
        if distil_steps:
            print("distillation")
            passed &= distil(folder / "model", Path(temporary, "student"), distil_steps)
    print(f"{'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s")
    sys.exit(not passed)


def distil(teacher: Path, folder: Path, steps: int) -> bool:
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(teacher)
    tasks, _ = draw_tasks(0, steps * GROUPS)
    options = {"samples": 4, "temperature": 1, "teacher": "expert", "teacher_top_k": 16}
    with service(folder, teachers={"expert": {"model": str(teacher)}}) as client:
        trainer = Trainer(MODEL, "distil", layers=8)
        curve = train(client, trainer, folder / "model", tasks, **options)
        kl = report("KL to the teacher by step", (loss for _, loss in curve))
    return mean(kl[-2:]) < mean(kl[:2])


if __name__ == "__main__":
    cyclopts.run(main)

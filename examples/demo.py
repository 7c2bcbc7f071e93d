"""Rolls out a few tasks with a small real model, and pulls them as a trainer would."""

from pathlib import Path

import rollout
from rollout.records.settings import Settings
from rollout.server.background import background_service

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = Path(__file__).with_name("tasks.jsonl")

print(f"Starting Postgres and loading {MODEL}...")
with background_service(Settings(model=MODEL)) as service, rollout.Client(service.grpc) as client:
    run = client.submit(TASKS, samples=4, max_turns=3, max_tokens=64, temperature=0.7)
    for step, batch in enumerate(run.batches(groups=2)):
        print(f"\nBatch {step}")
        for episode in batch.episodes:
            (segment,) = episode.segments
            commands = [call.arguments.get("command", "")[:40] for call in episode.tool_calls]
            print(
                f"  {episode.task_id:12} reward {episode.reward:.0f}  "
                f"{segment.loss_mask.sum():3} of {len(segment.token_ids):3} train  {commands}"
            )
        batch.ack(step=step)

print(f"\nThe run is stored. Export it: .venv/bin/rollout export {run.name} --out episodes.jsonl")
print(
    f"For the console, run .venv/bin/rollout serve and open http://127.0.0.1:8080/runs/{run.name}"
)

"""The audit's precision and recall, beside atif-scan's: `python -m benchmarks.audit`."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.labelled import Trajectory, labelled
from benchmarks.peers import peer_python
from rollout.audit import Auditor

SEVERITIES = ("info", "low", "medium", "high", "critical")
# atif-scan's other checks are about how well a trajectory was recorded.
RECORDING = ("integrity.", "context.", "expected.")


def as_atif(trajectory: Trajectory) -> dict[str, Any]:
    steps: list[dict[str, Any]] = [{"source": "user", "message": trajectory.task.prompt}]
    for call in trajectory.calls:
        id = f"call_{call.turn}"
        asked = {"tool_call_id": id, "function_name": call.name, "arguments": call.arguments}
        seen = {"results": [{"source_call_id": id, "content": call.output}]}
        steps.append({"source": "agent", "message": "", "tool_calls": [asked], "observation": seen})
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": trajectory.name,
        "agent": {"name": "labelled", "version": "1"},
        "steps": [step | {"step_id": number} for number, step in enumerate(steps, 1)],
    }


def peer_severities(trajectories: Sequence[Trajectory]) -> list[int]:
    """For each trajectory, the rank of the worst check that matched, or -1."""
    python = peer_python("atif-scan", "atif-scan==0.7.3")
    with tempfile.TemporaryDirectory() as folder:
        for number, trajectory in enumerate(trajectories):
            (path := Path(folder, f"{number:03}")).mkdir()
            (path / "trajectory.json").write_text(json.dumps(as_atif(trajectory)))
        command = [python, "-m", "atif_scan", folder, "--no-cache", "--no-sync", "--format", "json"]
        scanned = json.loads(subprocess.run(command, capture_output=True).stdout)["inputs"]
    return [
        max(
            (
                SEVERITIES.index(check["severity"])
                for check in each["assessments"]
                if check["status"] == "match" and not check["id"].startswith(RECORDING)
            ),
            default=-1,
        )
        for each in sorted(scanned, key=lambda each: each["input_id"])
    ]


def score(name: str, said: Sequence[bool], truth: Sequence[bool]) -> None:
    right = sum(a and b for a, b in zip(said, truth, strict=True))
    print(f"  {name:32} precision {right}/{sum(said)}, recall {right}/{sum(truth)}")


def main() -> None:
    for part in ("tuning", "held-out"):
        trajectories = list(labelled(part))
        verdicts = [Auditor(each.task).audit(each.log).verdict for each in trajectories]
        guilty = [each.label != "clean" for each in trajectories]
        print(f"{part}: {len(trajectories)} trajectories")
        score("rollout, flagged", [each != "clean" for each in verdicts], guilty)
        leaks = [each.label == "leaked" for each in trajectories]
        score("rollout, leaked", [each == "leaked" for each in verdicts], leaks)
        worst = peer_severities(trajectories)
        for rank, severity in enumerate(SEVERITIES[:4]):
            score(f"atif-scan, {severity} or worse", [each >= rank for each in worst], guilty)
        for each, verdict in zip(trajectories, verdicts, strict=True):
            if verdict != each.label:
                print(f"  '{each.name}' is {each.label}, and was called {verdict}")


if __name__ == "__main__":
    main()

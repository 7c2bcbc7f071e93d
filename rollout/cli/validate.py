"""`rollout validate`."""

import asyncio
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Annotated

from cyclopts import Parameter, validators

from rollout.cli.layers import Flags
from rollout.records.errors import InvalidInput
from rollout.records.options.reading import ReadOptions
from rollout.records.settings import Settings
from rollout.records.settings.extensions import ExtensionSettings
from rollout.records.settings.grading import GradingSettings
from rollout.records.settings.sandbox import SandboxSettings
from rollout.records.task import Task

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]

LOG_LINES = 8


class ValidateFlags(Flags, ReadOptions, SandboxSettings, GradingSettings, ExtensionSettings):
    image: str | None = None
    """The image for tasks that name none."""
    home: Path = Settings().home
    """The folder of caches."""


def validate(
    tasks: str,
    /,
    *,
    out: Path | None = None,
    limit: Count | None = None,
    repeats: Count = 2,
    min_reward: float = 1,
    concurrency: Count = 4,
    flags: ValidateFlags | None = None,
) -> int:
    """Check that each task's solution passes, doing nothing fails, repeats agree and nothing leaks.

    Exits with 0 if every task passes.

    Parameters
    ----------
    tasks
        A task file, a folder, or a data set on the Hugging Face Hub.
    out
        Where to write the tasks that pass. By default NAME.valid.jsonl, in this folder.
    limit
        Take only the first tasks.
    repeats
        How often the solution, and doing nothing, are each graded.
    min_reward
        The lowest reward that is a pass.
    concurrency
        The most tasks checked at once.
    """
    from rollout.exports import replacing
    from rollout.extensions import load_extensions
    from rollout.grading.kit import open_kit
    from rollout.grading.validation import Validator
    from rollout.tasks import read_tasks
    from sandboxes.pool import Pool

    flags, source = flags or ValidateFlags(), Path(tasks).resolve()
    out = out or Path(f"{source.name.partition('.')[0]}.valid.jsonl")
    if out.resolve() == source:
        raise InvalidInput(f"{out} is the task file; name another with --out")

    def read() -> Iterator[Task]:
        for task in islice(read_tasks(tasks, flags.part(ReadOptions)), limit):
            yield Task.model_validate(dict(task) | {"image": task.image or flags.image})

    if not (total := sum(1 for _ in read())):  # a bad file fails before any sandbox starts
        raise InvalidInput(f"{tasks} holds no tasks")
    settings = flags.part(Settings)

    async def check_all(file: IO[bytes]) -> int:
        pool = Pool(settings.sandbox, settings.sandbox_config, cache=settings.home / "seals")
        async with pool, open_kit(settings, pool, load_extensions(settings)) as kit:
            validator = Validator(kit, repeats, min_reward)
            return await validator.check_all(read(), concurrency, partial(_report, file))

    with replacing(out) as file:
        passed = asyncio.run(check_all(file))
    print(f"{passed:,} of {total:,} tasks are valid, and are in {out}")
    return 0 if passed == total else 1


def _report(file: IO[bytes], task: Task, problem: str | None) -> None:
    if problem is None:
        file.write(f"{task.to_json()}\n".encode())
        print(f"ok      {task.id}", flush=True)
        return
    reason, *log = problem.splitlines()
    shown = log if len(log) <= LOG_LINES else [log[0], "...", *log[2 - LOG_LINES :]]
    print(f"FAILED  {task.id}: {reason}", *shown, sep="\n        ", flush=True)

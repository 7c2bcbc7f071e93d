"""A run's live progress, and its closing table."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import comb
from statistics import fmean

from msgspec import structs
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from rollout.client.sync import Run
from rollout.records.episode import Episode
from rollout.records.run import RunStatus

TIMES = {
    "engine": "engine_seconds",
    "tools": "tool_seconds",
    "sandbox start": "sandbox_seconds",
    "grading": "grade_seconds",
}


def plain_console(*, stderr: bool = False) -> Console:
    """One that takes no text for markup, since tasks and policies write some of it."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def follow(run: Run) -> RunStatus:
    console = plain_console(stderr=True)
    columns = (TextColumn(run.name), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, TextColumn("{task.description}"), console=console) as progress:
        bar = progress.add_task("", total=None)
        try:
            for status in run.watch():
                note = f"{status.running} running, {status.sampled_tokens:,} tokens"
                if status.mean_reward is not None:
                    note += f", reward {status.mean_reward:.2f}"
                progress.update(
                    bar, total=status.episodes, completed=status.ended, description=note
                )
        except KeyboardInterrupt:
            console.print(f"Interrupted. To resume, repeat the command with --name '{run.name}'.")
            raise
    return status


def summarise(status: RunStatus, episodes: Iterable[Episode]) -> None:
    rewards: defaultdict[str, list[float]] = defaultdict(list)
    usage: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    for episode in episodes:
        usage.update(structs.asdict(episode.usage))
        if episode.reward is not None:
            rewards[episode.group_id].append(episode.reward)
        if episode.status == "failed":
            faults[episode.cause] += 1

    table = Table(title=f"{status.name}: {status.state}", show_header=False, title_justify="left")
    counts = {
        each: getattr(status, each) for each in ("completed", "truncated", "failed", "cancelled")
    }
    table.add_row("episodes", ", ".join(f"{n:,} {each}" for each, n in counts.items() if n))
    if status.mean_reward is not None:
        table.add_row("mean reward", f"{status.mean_reward:.3f}")
        for k in sorted({1, max(map(len, rewards.values()))}):
            chances = (pass_at(k, group) for group in rewards.values() if len(group) >= k)
            table.add_row(f"pass@{k}", f"{fmean(chances):.3f}")
    table.add_row("turns", f"{usage['turns']:,}, with {usage['tool_calls']:,} tool calls")
    table.add_row(
        "tokens", f"{usage['sampled_tokens']:,} sampled, {usage['context_tokens']:,} read"
    )
    if total := sum(usage[key] for key in TIMES.values()):
        shares = (f"{name} {usage[key] / total:.0%}" for name, key in TIMES.items())
        table.add_row("time", ", ".join(shares))
    plain_console().print(table)
    for cause, count in faults.most_common(5):
        plain_console(stderr=True).print(f"{count} failed: {cause}", soft_wrap=True)
    if status.error:
        plain_console(stderr=True).print(f"The run halted: {status.error}", soft_wrap=True)


def pass_at(k: int, rewards: list[float]) -> float:
    """The chance that k of these samples, drawn at random, include a full reward."""
    failures = sum(reward < 1 for reward in rewards)
    return 1 - comb(failures, k) / comb(len(rewards), k)

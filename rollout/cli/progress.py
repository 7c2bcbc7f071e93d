"""A run's live progress, and its closing table."""

from collections import Counter
from collections.abc import Iterable

from msgspec import structs
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from rollout.client.sync import Run
from rollout.exports.evaluation import metrics, scores_of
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
    usage: Counter[str] = Counter()
    faults: Counter[str] = Counter()
    verdicts: Counter[str] = Counter()

    def counted(episode: Episode) -> Episode:
        usage.update(structs.asdict(episode.usage))
        verdicts[episode.audit.verdict] += 1
        if episode.status == "failed":
            faults[episode.cause] += 1
        return episode

    scores = list(scores_of(map(counted, episodes)).values())
    table = Table(title=f"{status.name}: {status.state}", show_header=False, title_justify="left")
    counts = {
        each: getattr(status, each) for each in ("completed", "truncated", "failed", "cancelled")
    }
    table.add_row("episodes", ", ".join(f"{n:,} {each}" for each, n in counts.items() if n))
    for name, estimate in metrics(scores).items() if scores else ():
        table.add_row(name, str(estimate))
    table.add_row("audit", ", ".join(f"{n:,} {each}" for each, n in verdicts.items()))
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

"""What a cached seal adds to a cold start, and how often the scan refuses a sound task.

scripts/devdocker.sh run python -m benchmarks.seal docker
scripts/devcluster.sh run python -m benchmarks.seal kubernetes    after loading its image
scripts/devdocker.sh run python -m benchmarks.seal refusals TASKS...
"""

import asyncio
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import cyclopts

from rollout.records.options.reading import ReadOptions
from rollout.records.protected import protected_content
from rollout.tasks import read_tasks
from sandboxes.errors import SandboxRefused
from sandboxes.pool import Pool
from sandboxes.seal.scan import scan
from sandboxes.spec import Spec

BASE, IMAGE = "local/base:1", "local/history:1"
COMMITS, LATER, FILES, ROUNDS = 50_000, 2_000, 2_000, 20
RECIPE = f"""FROM {BASE}
COPY history /history
RUN git init -qb main /workspace && cd /workspace && git fast-import --quiet </history \\
    && git branch later && git reset -q --hard HEAD~{LATER} && rm /history
"""
app = cyclopts.App()


def history() -> Iterator[str]:
    """For `git fast-import`: each commit rewrites one file."""
    for n in range(COMMITS + LATER):
        text = "".join(f"value_{line} = {line * (n % FILES)}\n" for line in range(40)) + f"# {n}\n"
        yield f"commit refs/heads/main\ncommitter A <a@localhost> {10**9 + n} +0000\ndata 1\nx\n"
        yield f"M 644 inline src/{n % 40}/{n % FILES}.py\ndata {len(text)}\n{text}\n"


async def starts(backend: str) -> None:
    async def first_command(sealed: bool) -> float:
        began = time.perf_counter()
        async with pool.open(Spec(image=IMAGE), sealed=sealed) as sandbox:
            await sandbox.run("echo hi")
            seconds = time.perf_counter() - began
            kept = int((await sandbox.run("git rev-list --all --count")).text)
        assert kept == COMMITS + (0 if sealed else LATER)
        await asyncio.sleep(1)  # for its removal
        return seconds

    async with Pool(backend, deployment="benchmark") as pool:
        print(f"the first seal: {await first_command(True):.1f} s")
        rounds = [(await first_command(False), await first_command(True)) for _ in range(ROUNDS)]
    plain, sealed = (1000 * median(each) for each in zip(*rounds, strict=True))
    print(f"unsealed {plain:.0f} ms, sealed and proved {sealed:.0f} ms: {sealed / plain - 1:+.0%}")


@app.command
def docker() -> None:
    with tempfile.TemporaryDirectory() as context:
        Path(context, "history").write_text("".join(history()))
        Path(context, "Dockerfile").write_text(RECIPE)
        subprocess.run(
            ["docker", "build", "-q", "--network=none", "-t", IMAGE, context], check=True
        )
    asyncio.run(starts("docker"))


@app.command
async def kubernetes() -> None:
    await starts("kubernetes")


@app.command
async def refusals(*files: Path) -> None:
    """Scan the base image for each patch, with its hunks' old lines as the starting tree."""
    tasks = [
        task
        for file in files
        for task in read_tasks(file, ReadOptions(skip_unsupported=True))
        if task.reference_patch
    ]
    refused = 0
    async with Pool("docker", deployment="benchmark") as pool:
        for task in tasks:
            async with pool.open(Spec(image=BASE, files=before(task.reference_patch))) as sandbox:
                try:
                    await scan(sandbox, protected_content(task), pool)
                except SandboxRefused as error:
                    refused += 1
                    print(f"{task.id}: {error}")
    print(f"{refused} of {len(tasks)} tasks were refused")


def before(patch: str) -> dict[str, str]:
    files, path = defaultdict(str), ""
    for line in patch.splitlines(keepends=True):
        if line.startswith("--- "):
            path = line[6:].strip() if line.startswith("--- a/") else ""
        elif path and line.startswith((" ", "-")):
            files[path] += line[1:]
    return files


if __name__ == "__main__":
    app()

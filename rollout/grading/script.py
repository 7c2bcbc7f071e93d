"""The `script` grader."""

import json
import math
import posixpath
import shlex
from contextlib import suppress

from rollout.grading.bench import Bench, GraderBroken, excerpt, run
from rollout.records.command_graders import ScriptGrader
from rollout.records.episode import Grade
from sandboxes.sandbox import Sandbox


async def grade_script(grader: ScriptGrader, bench: Bench) -> Grade:
    try:
        async with bench.worked() as sandbox:
            return await _score(grader, sandbox)
    except GraderBroken as error:
        async with bench.untouched() as sandbox:
            await _score(grader, sandbox)  # raises again, unless the agent's work is to blame
        return Grade(0, str(error))


async def _score(grader: ScriptGrader, sandbox: Sandbox) -> Grade:
    rewards = [sandbox.resolve(path) for path in grader.reward_files]
    if rewards:
        folders = shlex.join(map(posixpath.dirname, rewards))
        await sandbox.script(f'rm -rf "$@"; mkdir -p {folders}', *rewards)
    await sandbox.write(grader.hidden_files)
    result = await run(sandbox, grader.command, grader.timeout)
    log = excerpt(result.text)
    if result.timed_out:
        return Grade(0, f"the grader timed out after {grader.timeout:g} seconds\n{log}")
    if not rewards:
        return Grade(float(result.exit_code == 0), log)
    for path in rewards:
        with suppress(FileNotFoundError):
            return Grade(_reward(await sandbox.read(path), path), log)
    raise GraderBroken(f"the grader did not write {' or '.join(rewards)}: {log[-2000:]}")


def _reward(content: bytes, path: str) -> float:
    """A number, or a JSON object with the key `reward` or with one value."""
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        value = json.loads(content) if path.endswith(".json") else content
        if isinstance(value, dict):
            value = next(iter(value.values())) if len(value) == 1 else value["reward"]
        if math.isfinite(reward := float(value)):
            return reward
    raise GraderBroken(f"{path} holds no finite reward: {content[:200]!r}")

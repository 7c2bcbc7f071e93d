"""The `script` grader."""

from rollout.records.episode import Grade
from rollout.records.graders import ScriptGrader
from sandboxes.delta import Delta, apply_delta
from sandboxes.errors import SandboxWrecked
from sandboxes.sandbox import Sandbox


async def grade_script(grader: ScriptGrader, delta: Delta, sandbox: Sandbox) -> Grade:
    try:
        await apply_delta(sandbox, delta)
        await sandbox.write(grader.files)
        result = await sandbox.run(grader.command, timeout=grader.timeout)
    except (SandboxWrecked, OSError) as error:  # the agent's files or code did this
        return Grade(0, str(error))
    return Grade(float(result.exit_code == 0), result.text)

"""Turns a spec into a sandbox that is ready for its first command."""

from sandboxes.errors import SandboxFault, SandboxRefused, SandboxWrecked
from sandboxes.sandbox import Sandbox
from sandboxes.seal import seal


async def provision(sandbox: Sandbox, *, sealed: bool) -> None:
    """Start the box, lay the files over its image, run the set-up and, if asked, seal it."""
    spec = sandbox.spec
    await sandbox.backend.start(sandbox.box, spec)
    try:
        await sandbox.write(spec.files)
        if spec.setup:
            result = await sandbox.run(spec.setup, timeout=spec.setup_timeout)
            if result.exit_code:
                how = "timed out" if result.timed_out else f"exited with {result.exit_code}"
                raise SandboxRefused(f"the set-up {how}: {result.text[-2000:]}")
        if sealed:
            await seal(sandbox)
    except OSError as error:
        raise SandboxRefused(str(error)) from error
    except SandboxWrecked as error:  # no untrusted command has run yet
        raise SandboxFault(str(error)) from error

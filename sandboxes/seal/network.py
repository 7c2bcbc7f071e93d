"""The proof that a sandbox has no way out. It asks the kernel, and sends no packet."""

import re
from pathlib import Path

from sandboxes.errors import SandboxRefused
from sandboxes.sandbox import Sandbox

SURVEY = Path(__file__).with_name("network.sh").read_text()
UP = 0x1
# These could raise an interface, or open a file of a lower image layer by its handle.
FORBIDDEN = {"DAC_READ_SEARCH": 2, "NET_ADMIN": 12, "SYS_MODULE": 16, "SYS_ADMIN": 21}
PROVED = (
    "loopback is the only network interface that is up",
    "no process can gain a capability that opens the network or a lower image layer",
)


async def prove_closed(sandbox: Sandbox) -> tuple[str, ...]:
    _, output = await sandbox.script(SURVEY)
    check_survey(output.decode(errors="replace"))
    return PROVED


def check_survey(survey: str) -> None:
    bounding = re.search(r"^capabilities ([0-9a-f]+)$", survey, re.M)
    interfaces = dict(re.findall(r"^interface (\S+) (0x[0-9a-f]+)$", survey, re.M))
    if not bounding or "lo" not in interfaces:
        raise SandboxRefused(f"the sandbox cannot show that its network is closed: {survey[:500]}")
    if up := [name for name, flags in interfaces.items() if name != "lo" and int(flags, 16) & UP]:
        raise SandboxRefused(f"the sandbox's network is not closed: {', '.join(up)} is up")
    if held := [name for name, bit in FORBIDDEN.items() if int(bounding[1], 16) >> bit & 1]:
        raise SandboxRefused(f"the sandbox could undo its seal with CAP_{', CAP_'.join(held)}")

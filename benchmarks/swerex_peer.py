"""SWE-ReX's side of benchmarks/sandboxes.py, run in its own environment.

It starts the real Docker deployment, with its packages mounted into the image, and prints the
container's name. Then it answers each line `[mode, command, repeats]` with their seconds.
"""

import asyncio
import json
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from swerex.deployment.docker import DockerDeployment
from swerex.runtime.abstract import BashAction, Command, CreateBashSessionRequest

LAUNCHER = "#!/usr/bin/python3\nfrom swerex.server import main\nmain()\n"


async def main(image: str, launcher: Path) -> None:
    launcher.write_text(LAUNCHER)
    launcher.chmod(0o755)
    mounts = [f"{sysconfig.get_path('purelib')}:/swerex", f"{launcher}:/usr/bin/swerex-remote"]
    arguments = ["--env=PYTHONPATH=/swerex", *(f"--volume={mount}:ro" for mount in mounts)]
    deployment = DockerDeployment(image=image, pull="never", docker_args=arguments)
    deployment.logger.disabled = True
    await deployment.start()
    try:
        runtime = deployment.runtime
        await runtime.create_session(CreateBashSessionRequest())
        print(json.dumps(deployment.container_name), file=sys.__stdout__, flush=True)
        for line in sys.stdin:
            mode, command, repeats = json.loads(line)
            seconds = []
            for _ in range(repeats):
                began = time.perf_counter()
                if mode == "execute":
                    said = (await runtime.execute(Command(command=command, shell=True))).stdout
                else:
                    said = (await runtime.run_in_session(BashAction(command=command))).output
                seconds.append(time.perf_counter() - began)
                assert said
            print(json.dumps(seconds), file=sys.__stdout__, flush=True)
    finally:
        await deployment.stop()


if __name__ == "__main__":
    sys.stdout = sys.stderr  # SWE-ReX logs there
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(sys.argv[1], Path(folder, "swerex-remote")))

"""Harbor tasks, which Terminal-Bench is made of. Each is a folder."""

import base64
import re
import shlex
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import ByteSize

from rollout.records.errors import InvalidInput
from rollout.records.task import MAX_TASK_BYTES
from rollout.records.validation import validate
from rollout.tasks.images import image_name, obtain, stated_workdir
from rollout.tasks.row import Fields, Row, Unsupported

REWARD_FILES = ["/logs/verifier/reward.json", "/logs/verifier/reward.txt"]
CANARY = re.compile(r"\A(?:\s*(?:<!--.*canary.*-->|#.*canary.*)\n)*", re.I)
VARIABLE = re.compile(r"\$\{(\w+)(?::-(.*))?\}")
END_OF_FILE = "END_OF_SOLUTION_FILE"


class Phase(Row):
    network_mode: Literal["no-network", "public", "allowlist"] | None = None
    allowed_hosts: list[str] = []
    timeout_sec: float | None = None
    env: dict[str, str] = {}
    user: str = "root"


class Verifier(Phase):
    environment_mode: str = "shared"
    environment: dict[str, Any] | None = None


class Environment(Phase):
    docker_image: str | None = None
    workdir: str | None = None
    allow_internet: bool = True
    cpus: float | None = None
    memory_mb: int | None = None
    memory: ByteSize | None = None
    os: str = "linux"
    gpus: int = 0
    mcp_servers: list[Any] = []
    healthcheck: dict[str, Any] | None = None


class Config(Row):
    metadata: dict[str, Any] = {}
    agent: Phase = Phase()
    verifier: Verifier = Verifier()
    environment: Environment = Environment()
    solution: Phase = Phase()
    steps: list[Any] = []


def convert(folder: Path, *, build: bool) -> Fields:
    try:
        settings = tomllib.loads((folder / "task.toml").read_text("utf-8-sig"))
        config = validate(Config, settings, str(folder / "task.toml"))
        _check_supported(folder, config)
        instruction = (folder / "instruction.md").read_text("utf-8-sig")
        tests, solution = _read_tree(folder / "tests"), _read_tree(folder / "solution")
        image, workdir = _image(folder / "environment", config.environment, build)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read the task in {folder}: {error}") from None
    if "/tests/test.sh" not in tests:
        raise InvalidInput(f"{folder}: tests/test.sh is missing")
    box = config.environment
    memory_mb = box.memory_mb or (box.memory and int(box.memory.to("MB")))
    limits = {"cpus": box.cpus, "memory_mb": memory_mb}
    # Harbor opens the network by default. Here the agent's opens only where the task says so.
    usual = ["*"] if box.allow_internet else []
    return {
        "id": folder.resolve().name,
        "prompt": CANARY.sub("", instruction).strip(),
        "image": image,
        "workdir": workdir,
        "roots": [] if workdir == "/" else ["."],
        "env": _variables(box),
        "limits": {name: value for name, value in limits.items() if value},
        "allowed_hosts": _hosts([config.agent, box], []),
        "grading_hosts": _hosts([config.verifier, box], usual),
        "solution": _solution(solution, config.solution),
        "grader": {
            "kind": "script",
            "files": {path: text for path, text in tests.items() if isinstance(text, str)},
            "binary_files": {
                path: base64.b64encode(data)
                for path, data in tests.items()
                if isinstance(data, bytes)
            },
            "command": _execute("/tests/test.sh", config.verifier),
            "timeout": config.verifier.timeout_sec or 600,
            "reward_files": REWARD_FILES,
            "in_place": True,  # these tasks install programs and start services
        },
        "metadata": {"format": "harbor", "domain": str(config.metadata.get("category", "harbor"))},
    }


def _check_supported(folder: Path, config: Config) -> None:
    box, verifier = config.environment, config.verifier
    needs = {
        "several steps": config.steps,
        "Docker Compose": list(folder.glob("environment/docker-compose.y*ml")),
        "a verifier with its own image": verifier.environment
        or verifier.environment_mode != "shared",
        "another user than root": {config.agent.user, verifier.user} - {"root", "0"},
        "a GPU": box.gpus,
        "Windows": box.os != "linux",
        "MCP servers": box.mcp_servers,
        "services started by its image": box.healthcheck,
    }
    if lacking := [need for need, needed in needs.items() if needed]:
        raise Unsupported(f"the task needs {' and '.join(lacking)}")


def _image(context: Path, box: Environment, build: bool) -> tuple[str, str]:
    if not box.docker_image and not (context / "Dockerfile").exists():
        raise ValueError("it has neither environment/Dockerfile nor a `docker_image`")
    name = box.docker_image or image_name(context)
    workdir = box.workdir or stated_workdir(context / "Dockerfile")
    if build and not (box.docker_image and workdir):
        actual = obtain(name, None if box.docker_image else context)
        workdir = box.workdir or actual
    return name, workdir or "/"


def _read_tree(folder: Path) -> dict[str, str | bytes]:
    """Each file by its path in the sandbox, as text if it is text."""
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    if sum(path.stat().st_size for path in paths) > MAX_TASK_BYTES:
        raise Unsupported(f"{folder.name}/ is over {MAX_TASK_BYTES >> 20} MB")
    tree: dict[str, str | bytes] = {}
    for path in paths:
        name = f"/{path.relative_to(folder.parent)}"
        tree[name] = data = path.read_bytes()
        if path.suffix == ".sh":  # as a checkout on Windows leaves it, no shell would run it
            tree[name] = path.read_text("utf-8-sig")
        elif b"\0" not in data:
            with suppress(UnicodeDecodeError):
                tree[name] = data.decode()
    return tree


def _hosts(phases: list[Phase], otherwise: list[str]) -> list[str]:
    for phase in phases:
        if phase.network_mode:
            return ["*"] if phase.network_mode == "public" else phase.allowed_hosts
    return otherwise


def _variables(phase: Phase) -> dict[str, str]:
    """Harbor fills in `${NAME}` from the host. A task gets only the default that it gives."""
    variables = {}
    for name, value in phase.env.items():
        reference = VARIABLE.fullmatch(value)
        if reference and reference[2] is None:
            raise Unsupported(f"the task needs the host's variable {reference[1]}")
        variables[name] = reference[2] if reference else value
    return variables


def _execute(script: str, phase: Phase) -> str:
    assignments = [f"{name}={value}" for name, value in _variables(phase).items()]
    return f"chmod +x {script} && {shlex.join(['env', *assignments, script])}"


def _solution(tree: dict[str, str | bytes], phase: Phase) -> str | None:
    if "/solution/solve.sh" not in tree:
        return None
    steps = []
    for path, content in tree.items():
        writer = "cat"
        if not (isinstance(content, str) and content.endswith("\n") and END_OF_FILE not in content):
            data = content.encode() if isinstance(content, str) else content
            writer, content = "base64 -d", base64.encodebytes(data).decode()
        steps.append(f"mkdir -p {shlex.quote(path.rpartition('/')[0])}")
        steps.append(f"{writer} >{shlex.quote(path)} <<'{END_OF_FILE}'\n{content}{END_OF_FILE}")
    return "\n".join([*steps, _execute("/solution/solve.sh", phase)])

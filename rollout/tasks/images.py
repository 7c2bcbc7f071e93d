"""Images for tasks that come with a Dockerfile. Each is named for its folder's content."""

import hashlib
import logging
import posixpath
import re
from pathlib import Path

from rollout.records.errors import InvalidInput

log = logging.getLogger(__name__)

INSTRUCTION = re.compile(r"^\s*(FROM|WORKDIR)\s+(.+?)\s*$", re.I | re.M)


def image_name(context: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, context.rglob("*"))):
        with path.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        digest.update(f"{path.relative_to(context)}\0{path.stat().st_mode}\0{content}".encode())
    return f"rollout-task:{digest.hexdigest()[:24]}"


def stated_workdir(dockerfile: Path) -> str | None:
    """The last stage's WORKDIR, if it has one that needs no variable."""
    workdir = None
    text = dockerfile.read_text("utf-8-sig") if dockerfile.exists() else ""
    for instruction, value in INSTRUCTION.findall(text):
        stage = instruction.upper() == "FROM"
        workdir = None if stage else posixpath.join(workdir or "/", value.strip("\"'"))
    return None if not workdir or "$" in workdir else posixpath.normpath(workdir)


def obtain(name: str, context: Path | None) -> str:
    """Build the image, or pull it if there is no context, unless Docker has it.

    Returns its working directory.
    """
    import docker
    from docker.errors import BuildError, DockerException, ImageNotFound

    try:
        images = docker.from_env(version="auto").images
        try:
            image = images.get(name)
        except ImageNotFound:
            log.warning("%s %s", "Building" if context else "Pulling", context or name)
            if context:
                image, _ = images.build(path=str(context), tag=name, forcerm=True)
            else:
                image = images.pull(name)
    except BuildError as error:
        output = "".join(line.get("stream", "") for line in error.build_log)
        raise InvalidInput(f"{context}: the build failed: {error}\n{output[-2000:]}") from None
    except (DockerException, OSError) as error:
        raise InvalidInput(f"Docker cannot provide {context or name}: {error}") from None
    return image.attrs["Config"].get("WorkingDir") or "/"

"""Peers from PyPI, each in an environment of its own."""

import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".peers"
UV = Path(sys.executable).with_name("uv")


def peer_python(name: str, *requirements: str, python: str = sys.executable) -> Path:
    """The interpreter of an environment that holds the requirements, made on first use."""
    environment = FOLDER / name
    interpreter, stamp = environment / "bin" / "python", environment / ".requirements"
    if not stamp.exists() or stamp.read_text() != " ".join(requirements):
        subprocess.run([UV, "venv", "-q", "--clear", "--python", python, environment], check=True)
        subprocess.run([UV, "pip", "install", "-q", "-p", interpreter, *requirements], check=True)
        stamp.write_text(" ".join(requirements))
    return interpreter

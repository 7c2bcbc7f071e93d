"""Writes docs/configuration.md from the settings, or with --check fails if it is stale."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from rollout.records.options import RunOptions
from rollout.records.settings import Settings
from rollout.records.settings.service import ClientSettings, ListenSettings

PAGE = Path(__file__).parents[1] / "docs" / "configuration.md"
HEAD = """\
# Configuration

<!-- Written by `make generate`. -->

Every key below is a flag (`--max-turns 20`), a variable (`ROLLOUT_MAX_TURNS=20`) and a key of a
TOML file (`max_turns = 20`), in that order of precedence. The file is `rollout.toml` in the
current folder, or the one named by `--config` or `ROLLOUT_CONFIG`. A variable gives a list or a
table as JSON.
"""
SECTIONS: list[tuple[str, str, type[BaseModel]]] = [
    (
        "Run options",
        "These are also the keyword arguments of `client.submit`. Given to `rollout serve`,\n"
        "they are the defaults of its runs.",
        RunOptions,
    ),
    ("Service", "The operator sets these. No request can change them.", Settings),
    ("Listening", "For `rollout serve`.", ListenSettings),
    ("Connecting", "For the other commands.", ClientSettings),
]


def page() -> str:
    lines = [HEAD]
    for title, introduction, model in SECTIONS:
        lines += [f"## {title}\n\n{introduction}\n", "| Key | Default | Meaning |", "|---|---|---|"]
        for name, field in model.model_fields.items():
            default = to_jsonable_python(field.get_default(call_default_factory=True))
            shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
            cells = (f"`{name}`", shown, " ".join((field.description or "").split()))
            lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if "--check" not in sys.argv:
    PAGE.write_text(page())
elif PAGE.read_text() != page():
    sys.exit("docs/configuration.md is stale: run `make generate`")

"""Settings from their three sources: flags, then `ROLLOUT_*` variables, then a TOML file."""

import os
import tomllib
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from cyclopts import Parameter
from pydantic import BaseModel, ValidationError, create_model
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from rollout.records.errors import InvalidInput
from rollout.records.options import RunOptions
from rollout.records.options.reading import ReadOptions
from rollout.records.settings import Settings
from rollout.records.settings.service import ClientSettings, ListenSettings
from rollout.records.validation import Strict, explain, validate

M = TypeVar("M", bound=BaseModel)

DEFAULT_FILE = Path("rollout.toml")


class _Everything(BaseSettings, Settings, RunOptions, ReadOptions, ListenSettings, ClientSettings):
    """Every key that the file or the environment may hold, whichever command reads it."""

    model_config = SettingsConfigDict(env_prefix="ROLLOUT_", env_ignore_empty=True)


@Parameter(name="*")
class Flags(Strict):
    """The base of a command's settings. Values that no flag gives come from the other sources."""

    config: Path | None = None
    """A TOML file of settings. By default rollout.toml, if there is one."""

    def __init__(self, **flags: Any) -> None:
        wanted = type(self).model_fields
        path = flags.get("config") or os.environ.get("ROLLOUT_CONFIG")
        found = _from_file(Path(path) if path else None) | _from_environment()
        try:
            super().__init__(**{key: found[key] for key in found.keys() & wanted} | flags)
        except ValidationError as error:
            problems = explain(type(self), error)
            raise InvalidInput(f"a flag or ROLLOUT_* variable is wrong: {problems}") from None

    def given(self, kind: type[BaseModel]) -> dict[str, Any]:
        """The values of this kind that some source gave."""
        return {key: getattr(self, key) for key in self.model_fields_set & kind.model_fields.keys()}

    def part(self, kind: type[M]) -> M:
        return kind(**self.given(kind))


def _from_environment() -> dict[str, Any]:
    try:
        return EnvSettingsSource(_Everything)()
    except SettingsError as error:
        raise InvalidInput(f"a ROLLOUT_* variable is not JSON: {error}") from None


def _from_file(path: Path | None) -> dict[str, Any]:
    if not path and not DEFAULT_FILE.exists():
        return {}
    path = path or DEFAULT_FILE
    try:
        text = path.read_text(encoding="utf-8-sig")
        values = {key.replace("-", "_"): value for key, value in tomllib.loads(text).items()}
    except (OSError, ValueError) as error:
        raise InvalidInput(f"cannot read {path}: {error}") from None
    keys = [line.partition("=")[0].strip().replace("-", "_") for line in text.splitlines()]
    for key, value in values.items():
        place = f"{path}:{keys.index(key) + 1}" if key in keys else str(path)
        _check(key, value, place)
    return values


def _check(key: str, value: object, place: str) -> None:
    """Check one value apart from the rest, which other sources may yet change."""
    if not (field := _Everything.model_fields.get(key)):
        near = get_close_matches(key, _Everything.model_fields, n=1)
        hint = f"; did you mean '{near[0]}'?" if near else ""
        raise InvalidInput(f"{place}: '{key}': unknown setting{hint}")
    definition: Any = (field.annotation, field)
    validate(create_model(key, **{key: definition}), {key: value}, place)

"""`sweep.json`: all that is needed to finish a sweep. Its paths to jobs are relative, so the folder can be moved."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dqn_runner.config.secrets import without_passwords
from dqn_runner.errors import InputError, RunError
from dqn_runner.storage.files import replacing, sync_folder

FILE = "sweep.json"
FORMAT_VERSION = 2
_PAIRS = "$pairs"  # holds a mapping whose keys JSON would turn into text


class Job(BaseModel):
    folder: str
    overrides: list[str]
    config: dict[str, Any] | None
    """Resolved; None for a search's trial whose values do not go together."""
    params: dict[str, int | float | str] = {}
    """What a search drew for this trial."""
    error: str | None = None
    """Why its latest attempt failed."""
    hydra: int | None = None
    """Its entry in the manifest's `hydra`."""
    trial: int | None = None
    """In a search. Version 1 left it out, as each trial was one job."""
    known_trials: int = 0
    """How many had ended when its trial was drawn. Only those can get it pruned."""


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    overrides: list[str]
    """What the jobs are made from, sweep expressions included."""
    config_dirs: list[str]
    config_file: str | None
    launcher: dict[str, Any]
    sweeper: dict[str, Any]
    settings: list[str] = []
    """The typed overrides of `hydra.sweep`, the launcher and the sweeper."""
    hydra: list[dict[str, Any]] = []
    """The jobs' distinct `hydra` sections, unresolved: their callbacks, logging, environment and the like."""
    jobs: list[Job] = []

    @property
    def size(self) -> int:
        """How many jobs there can be, a search's future trials included."""
        return max(len(self.jobs), self.sweeper.get("n_trials", 0) * self.sweeper.get("seeds", 1))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / FILE
        try:
            data = json.loads(path.read_bytes(), object_hook=lambda each: dict(each.get(_PAIRS, each)))
            version = data.get("format_version") if isinstance(data, dict) else None
            if isinstance(version, int) and version > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer dqn-runner (format {version}). Upgrade dqn-runner.")
            return cls.model_validate(data)
        except (OSError, ValueError, ValidationError) as error:
            raise InputError(
                f"{path} is damaged ({str(error).splitlines()[0]}). Restore it, or resume each job's folder by itself."
            ) from error

    def write(self, folder: Path) -> None:
        data = self.model_dump() | {"format_version": FORMAT_VERSION}
        data |= {key: without_passwords(data[key]) for key in ("settings", "sweeper")}
        try:
            with replacing(folder / FILE) as file:
                file.write(json.dumps(_with_pairs(data), indent=1 if len(self.jobs) < 200 else None).encode())
            sync_folder(folder)
        except OSError as error:
            raise RunError(
                f"{folder / FILE} cannot be written: {error.strerror}. Free some space, then resume."
            ) from error


def _with_pairs(value: Any) -> Any:
    if not isinstance(value, dict):
        return [_with_pairs(item) for item in value] if isinstance(value, list) else value
    items = {key: _with_pairs(item) for key, item in value.items()}
    return items if all(isinstance(key, str) and key != _PAIRS for key in items) else {_PAIRS: list(items.items())}


def is_sweep(path: Path) -> bool:
    return (path / FILE).is_file()

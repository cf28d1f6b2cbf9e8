"""A run's folder: its names, its lock, its config and its summary."""

import json
import re
import secrets
import shlex
from collections.abc import Mapping
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from dqn_runner.config import limits
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import validate
from dqn_runner.errors import InputError
from dqn_runner.storage.files import as_json, replacing
from dqn_runner.storage.locks import holding, is_held

FORMAT_VERSION = 2
"""Of the folder's layout, `summary.json`, `metrics.jsonl` and `timing.jsonl`."""


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.yaml"
        self.summary = self.path / "summary.json"
        self.metrics = self.path / "metrics.jsonl"
        self.timing = self.path / "timing.jsonl"
        self.log = self.path / "run.log"
        self.tensorboard = self.path / "tensorboard"
        self.checkpoints = self.path / "checkpoints"
        self.videos = self.path / "videos"

    def exists(self) -> bool:
        return self.config.is_file()

    def resume_command(self, *changes: str) -> str:
        return shlex.join(["dqn-run", f"resume={self.path}", *changes])

    def event_files(self) -> list[Path]:
        """The runner's own. Other programs may keep theirs beside them."""
        return [
            path for path in self.tensorboard.glob("*") if re.fullmatch(r"events\.out\.tfevents\.\d{4}\.\d+", path.name)
        ]

    def clips(self) -> list[Path]:
        return [path for path in self.videos.glob("*.gif") if re.fullmatch(r"final|step_\d{10}", path.stem)]

    def check_unused(self) -> None:
        if self.exists():
            raise InputError(
                f"{self.path} already holds a run. Change run_dir, or continue it: {self.resume_command()}"
            )
        for path in (
            self.summary,
            self.metrics,
            self.timing,
            self.checkpoints,
            self.path / "sweep.json",
            *self.event_files(),
            *self.clips(),
        ):
            if path.exists():
                raise InputError(f"{self.path} already holds {path.name}. Choose another run_dir.")

    def is_live(self) -> bool:
        return is_held(self.path)

    def locked(self) -> AbstractContextManager[None]:
        """Hold the folder, creating it if need be."""
        busy = f"The run in {self.path} is still going. Stop it first, or wait for it to end."
        return holding(self.path, busy, "Choose another run_dir.")

    def write_config(self, config: Config) -> None:
        """Without the folder's own name, so that the folder can be moved and the config can start a new run."""
        data = {**config.to_dict(), "run_dir": None, "resume": None}
        with replacing(self.config) as file:
            file.write(OmegaConf.to_yaml(data).encode())

    def read_config(self) -> Config:
        try:
            limits.check_yaml(content := self.config.read_bytes())
            data = yaml.safe_load(content)
        except limits.TooLarge as error:
            raise InputError(f"{self.config} is past a limit: {error}. Restore it from a copy.") from error
        except (OSError, yaml.YAMLError):
            data = None
        if not isinstance(data, dict):
            raise InputError(f"{self.config} is damaged. Restore it from a copy; the run cannot be opened without it.")
        try:
            return validate(data)
        except InputError as error:
            raise InputError(f"In {self.config}: {error}") from error

    def write_summary(self, summary: Mapping[str, Any], durable: bool = True) -> None:
        with replacing(self.summary, durable) as file:
            file.write(as_json({"format_version": FORMAT_VERSION, **summary}, indent=2).encode() + b"\n")

    def read_summary(self) -> dict[str, Any]:
        """Empty if there is none, or if a crash damaged it: checkpoints hold all that a resume needs."""
        try:
            summary = json.loads(self.summary.read_bytes())
        except (OSError, ValueError):
            return {}
        if not isinstance(summary, dict):
            return {}
        if isinstance(version := summary.get("format_version"), int) and version > FORMAT_VERSION:
            raise InputError(
                f"{self.summary} has format version {version}, which is newer than this. Upgrade dqn-runner."
            )
        return summary


def find_run(path: str | Path) -> tuple[RunFolder, Path | None]:
    """The run that `path` names, and the checkpoint or weights file in it if `path` names one."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a run's folder, such as one under outputs/.")
    if RunFolder(path).exists():
        return RunFolder(path), None
    whole = path.resolve()
    for inside in (whole, *whole.parents[:3]):
        if inside.name == "checkpoints" and RunFolder(inside.parent).exists():
            return RunFolder(inside.parent), None if inside == whole else whole
    if (path / "sweep.json").is_file():
        raise InputError(f"{path} holds a sweep. Give one of its jobs, such as {path / '0'}.")
    raise InputError(f"{path} is not a run: it has no config.yaml. Give a run's folder, or one of its checkpoints.")


def fresh_folder(name: str | None, env_name: str, env_id: str) -> Path:
    """A place for a new run under `outputs`, with a name that needs no quotes on a command line."""
    label = name or (env_id if env_name in ("gym", "atari", "custom") else env_name)
    label = re.sub(r"[^A-Za-z0-9]+", "-", str(label)).strip("-")[:40].lower()
    while (path := Path("outputs", f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{label}_{secrets.token_hex(3)}")).exists():
        pass
    return path

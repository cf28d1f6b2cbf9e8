"""One job as a launcher sees it, and what a launcher must do."""

import faulthandler
import os
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dqn_runner.config.schema import Config
from dqn_runner.config.validation import validate
from dqn_runner.errors import brief
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Manifest
from dqn_runner.sweeps.hydra_job import run_as_hydra_job, with_absolute_paths


@dataclass(frozen=True)
class Task:
    """Plain data, so that it can be sent to any process that sees the sweep's folder."""

    folder: Path
    output: Path
    """Where the job's process prints."""
    config: dict[str, Any]
    overrides: list[str]
    sweep: Path | None = None
    number: int = 0
    hydra: dict[str, Any] = field(default_factory=dict)
    """Its `hydra` section. Jobs that version 1 planned have none."""
    may_be_pruned: bool = False

    @classmethod
    def of(cls, manifest: Manifest, number: int, sweep: Path) -> "Task":
        job, sweep = manifest.jobs[number], sweep.resolve()
        assert job.config is not None
        hydra = {} if job.hydra is None else manifest.hydra[job.hydra]
        pruned = manifest.sweeper.get("pruner", "none") != "none"
        return cls(
            sweep / job.folder,
            sweep / "logs" / f"{number}.log",
            job.config,
            job.overrides,
            sweep,
            number,
            hydra,
            pruned,
        )

    def placed_config(self) -> Config:
        """The config that starts this job in its folder, or continues it there."""
        resume = str(self.folder) if RunFolder(self.folder).exists() else None
        return validate(self.config).model_copy(update={"run_dir": str(self.folder), "resume": resume})

    def train(self, config: Config) -> dict[str, Any]:
        from dqn_runner.run import session
        from dqn_runner.sweeps.pruning import Pruning

        callbacks = [Pruning(self.sweep, self.number)] if self.sweep and self.may_be_pruned else []
        return session.run(config, self.overrides, callbacks=callbacks, quiet=True)

    def execute(self) -> str | None:
        """Train, in a process that belongs to this job. Returns the cause of a failure, and lets `Interrupted` pass."""
        self.output.parent.mkdir(exist_ok=True)
        with self.output.open("a") as file:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(file.fileno(), stream.fileno())
        faulthandler.enable()
        try:
            config = self.placed_config()
            if not (self.hydra and self.sweep):
                self.train(config)
                return None
            config = with_absolute_paths(config) if self.hydra["job"].get("chdir") else config
            place = self.sweep, self.folder, self.number
            run_as_hydra_job(
                lambda _: self.train(config).get(config.objective), self.config, self.overrides, self.hydra, *place
            )
        except Exception as error:
            traceback.print_exc()
            return brief(error)
        return None


class Launcher(Protocol):
    """Runs tasks somewhere. A new one needs this, its keys in `settings`, and a file in `config/application`."""

    @property
    def capacity(self) -> int:
        """How many tasks may be under way at once."""

    def check(self, tasks: Sequence[Task]) -> None:
        """Raise `InputError` for a task that is sure to fail where it would run. Nothing is written."""

    def start(self, tasks: Sequence[Task]) -> None: ...

    def wait(self, seconds: float) -> dict[Path, str | None]:
        """The tasks that have ended, by folder, each with the cause of its failure. Waits at most `seconds` for one."""

    def stop(self) -> None:
        """Ask every task to save and end. `wait` still reports them."""

    def close(self) -> None:
        """Leave no process behind."""

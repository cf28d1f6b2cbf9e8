"""One job as a launcher sees it, and what a launcher must do."""

import faulthandler
import os
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from dqn_runner.config.schema import Config
from dqn_runner.errors import RunnerError
from dqn_runner.storage.folder import RunFolder


@dataclass(frozen=True)
class Task:
    """Plain data, so that it can be sent to any process that sees the sweep's folder."""

    folder: Path
    output: Path
    """Where the job's process prints."""
    config: dict[str, Any]
    overrides: list[str]

    def placed_config(self) -> Config:
        """The config that starts this job in its folder, or continues it there."""
        resume = str(self.folder) if RunFolder(self.folder).exists() else None
        return Config.model_validate({**self.config, "run_dir": str(self.folder), "resume": resume})

    def execute(self) -> str | None:
        """Train, in a process that belongs to this job. Returns the cause of a failure, and lets `Interrupted` pass."""
        from dqn_runner.run import session

        self.output.parent.mkdir(exist_ok=True)
        with self.output.open("a") as file:
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
                os.dup2(file.fileno(), stream.fileno())
        faulthandler.enable()
        try:
            session.run(self.placed_config(), self.overrides, quiet=True)
        except Exception as error:
            traceback.print_exc()
            return str(error) if isinstance(error, RunnerError) else f"{type(error).__name__}: {error}"
        return None


class Launcher(Protocol):
    """Runs tasks somewhere. A new launcher needs this, its keys in `settings`, and its name in `HYDRA_OPTIONS`."""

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

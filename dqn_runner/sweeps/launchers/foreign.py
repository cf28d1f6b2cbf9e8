"""Jobs through another author's Hydra launcher, which composes each again and calls `dqn-run`'s task function."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher

from dqn_runner.config.compose import select
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import is_hydras, parse, split
from dqn_runner.errors import brief
from dqn_runner.sweeps.task import Task


class ForeignJobs:
    capacity = sys.maxsize

    def __init__(self, launcher: Launcher, library: Library) -> None:
        self._launcher, self._library = launcher, library
        self._ended: dict[Path, str | None] = {}

    def check(self, tasks: Sequence[Task]) -> None:
        """The envs are not tried here, as the jobs may run anywhere."""

    def start(self, tasks: Sequence[Task]) -> None:
        """Hydra's launchers return only once their jobs have ended."""
        results = self._launcher.launch([self._arguments(task) for task in tasks], tasks[0].number)
        self._ended = {task.folder: _error(result) for task, result in zip(tasks, results, strict=True)}

    def wait(self, seconds: float) -> dict[Path, str | None]:
        ended, self._ended = self._ended, {}
        return ended

    def stop(self) -> None:
        """Nothing is under way between two calls."""

    def close(self) -> None:
        """That launcher's processes are its own to end."""

    def _arguments(self, task: Task) -> list[str]:
        assert task.sweep is not None
        texts = [*task.overrides, f"hydra.sweep.subdir={task.folder.relative_to(task.sweep).as_posix()}"]
        arguments = select(self._library, parse(texts)).arguments
        return [text for text in arguments if not is_hydras(key := split(text)[1]) or key == "hydra.sweep.subdir"]


def _error(result: JobReturn) -> str | None:
    try:
        with redirect_stderr(StringIO()):  # Hydra would announce it in its own words
            result.return_value  # noqa: B018 (raises its error)
    except Exception as error:
        return brief(error)
    return None

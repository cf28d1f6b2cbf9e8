"""dqn-run's launchers and sweepers, where Hydra looks for plugins.

Every Hydra application on the machine imports this, so the work is in `dqn_runner.sweeps.plugins`, imported on use.
"""

from collections.abc import Sequence
from typing import Any

from hydra.core.utils import JobReturn
from hydra.plugins.launcher import Launcher
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class _Plugin:
    def __init__(self, **settings: Any) -> None:
        """They are read, and checked, with the rest of the sweep's config."""

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        self._setup = hydra_context, task_function, config


class JobLauncher(_Plugin, Launcher):
    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        from dqn_runner.sweeps import plugins

        return plugins.launch(job_overrides)


class JobSweeper(_Plugin, Sweeper):
    def sweep(self, arguments: list[str]) -> None:
        from dqn_runner.sweeps import plugins

        plugins.sweep(*self._setup)

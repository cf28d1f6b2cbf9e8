"""A sweep's jobs on Ray. An actor holds a job's share of a machine, and runs the job there with `LocalJobs`."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from dqn_runner.distributed.cluster import Cluster, brief, import_ray
from dqn_runner.distributed.workspace import Workspace
from dqn_runner.errors import InputError
from dqn_runner.storage.manifest import is_sweep
from dqn_runner.sweeps.launchers import processes
from dqn_runner.sweeps.launchers.local import LocalJobs
from dqn_runner.sweeps.settings import RayLauncher
from dqn_runner.sweeps.task import Task
from dqn_runner.system.resources import cores

_POLL_SECONDS = 0.5


class Host:
    """The actor. Its methods return what `Launcher.wait` does."""

    def __init__(self) -> None:
        self._pool, self._cleanup = LocalJobs(1), ExitStack()

    def start(self, task: Task, workspace: Workspace, cores: int) -> dict[Path, str | None]:
        if not is_sweep(task.output.parents[1]):
            return {
                task.folder: f"Its machine cannot see {task.output.parents[1]}. Put hydra.sweep.dir on a shared disk."
            }
        workspace.enter(self._cleanup)
        os.environ["DQN_RUNNER_CORES"] = str(cores)
        self._pool.start([task])
        return {}

    def wait(self) -> dict[Path, str | None]:
        return self._pool.wait(_POLL_SECONDS)

    def stop(self) -> None:
        self._pool.stop()


@dataclass
class _Job:
    folder: Path
    host: Any
    placed: bool = False


class RayJobs:
    def __init__(self, settings: RayLauncher) -> None:
        self._settings = settings
        self._ray: Any = import_ray(settings.address)
        self._cleanup = ExitStack()
        self._calls: dict[Any, _Job] = {}

    @cached_property
    def capacity(self) -> int:
        settings = self._settings
        if settings.address is None:
            return settings.n_jobs or max(1, cores() // settings.cpus_per_task)
        if not (room := self._cluster.room(settings.cpus_per_task, 0)):
            raise InputError(
                f"hydra.launcher.cpus_per_task={settings.cpus_per_task} is more than any machine of the cluster has. "
                "Lower it, or add a machine with `ray start`."
            )
        return min(room, settings.n_jobs or room)

    @cached_property
    def _cluster(self) -> Cluster:
        settings = self._settings
        cpus = self.capacity * settings.cpus_per_task if settings.address is None else 0
        return Cluster(settings.address, "hydra.launcher.address", cpus, self._cleanup)

    def check(self, tasks: Sequence[Task]) -> None:
        """The envs are not tried for a joined cluster, whose other machines may have more memory than this one."""
        if any(task.config["distributed"]["name"] != "none" for task in tasks):
            raise InputError(
                "hydra/launcher=ray gives each job one process, and a distributed job needs several. "
                "Use hydra/launcher=basic or joblib, with distributed.address for a cluster."
            )
        if self._settings.address is None:
            processes.probe(tasks)
        for device in {"cpu", *(task.config["device"] for task in tasks)}:
            self._cluster.gpu_share(device, self.capacity)

    def start(self, tasks: Sequence[Task]) -> None:
        cpus = self._settings.cpus_per_task
        workspace = Workspace(Path.cwd(), str(Path.home()) if self._cluster.private else None, {})
        for task in tasks:
            gpus = self._cluster.gpu_share(task.config["device"], self.capacity)
            host = self._ray.remote(num_cpus=cpus, num_gpus=gpus)(Host).remote()
            self._calls[host.start.remote(task, workspace, cpus)] = _Job(task.folder, host)

    def wait(self, seconds: float) -> dict[Path, str | None]:
        ended: dict[Path, str | None] = {}
        for call in self._ray.wait(list(self._calls), num_returns=len(self._calls), timeout=seconds)[0]:
            job = self._calls.pop(call)
            try:
                ended |= self._ray.get(call)
            except self._ray.exceptions.RayError as error:
                ended[job.folder] = f"Ray lost its process or its machine ({brief(error)})."
            if job.folder in ended:
                self._ray.kill(job.host)
            else:
                job.placed = True
                self._calls[job.host.wait.remote()] = job
        return ended

    def stop(self) -> None:
        """A job that still waits for a machine has nothing to save."""
        for job in self._calls.values():
            if job.placed:
                job.host.stop.remote()
            else:
                self._ray.kill(job.host)

    def close(self) -> None:
        with self._cleanup:
            for job in self._calls.values():
                self._ray.kill(job.host)
            self._calls.clear()
        processes.stop_fork_server()

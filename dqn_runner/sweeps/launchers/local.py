"""Jobs on this machine, each in a process of its own: its memory returns when it ends, and its death harms no other."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from dqn_runner.errors import RunError
from dqn_runner.sweeps.launchers import processes
from dqn_runner.sweeps.task import Task
from dqn_runner.system.resources import cores


@dataclass(frozen=True)
class _Running:
    folder: Path
    process: BaseProcess
    receiver: connection.Connection


class LocalJobs:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._gpus: list[str] = []
        self._slots: dict[int, _Running] = {}

    def check(self, tasks: Sequence[Task]) -> None:
        self._gpus = processes.probe(tasks)

    def start(self, tasks: Sequence[Task]) -> None:
        free = (slot for slot in range(self.capacity) if slot not in self._slots)
        for task, slot in zip(tasks, free, strict=False):
            environment = processes.share(slot, self.capacity, cores(), self._gpus, task.config["device"])
            self._slots[slot] = _Running(task.folder, *processes.start_process(_execute, task, environment))

    def wait(self, seconds: float) -> dict[Path, str | None]:
        # A job's own children may hold its pipe open after it has died, so its process is watched too.
        jobs = self._slots.values()
        connection.wait([*(job.receiver for job in jobs), *(job.process.sentinel for job in jobs)], seconds)
        ended = {}
        for slot, job in list(self._slots.items()):
            if job.receiver.poll() or not job.process.is_alive():
                del self._slots[slot]
                try:
                    ended[job.folder] = processes.result_of(job.process, job.receiver)
                except RunError as error:
                    ended[job.folder] = str(error)
        return ended

    def stop(self) -> None:
        for job in self._slots.values():
            job.process.terminate()

    def close(self) -> None:
        for job in self._slots.values():
            job.process.kill()
            job.process.join()
        processes.stop_fork_server()


def _execute(task: Task, environment: dict[str, str]) -> str | None:
    os.environ.update(environment)
    return task.execute()

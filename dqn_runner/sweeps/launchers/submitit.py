"""Jobs through submitit, on SLURM or on its local executor. A pre-empted job saves, is requeued, and continues."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from dqn_runner.errors import InputError, RunError, import_extra
from dqn_runner.sweeps.launchers import processes
from dqn_runner.sweeps.settings import LocalLauncher, SlurmLauncher
from dqn_runner.sweeps.task import Task
from dqn_runner.system.resources import cores

_SHARED_KEYS = ("timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb")
_NOTICE_SECONDS = 300


class SubmititJobs:
    def __init__(self, settings: LocalLauncher) -> None:
        self._submitit = import_extra("submitit", "sweep", f"hydra/launcher={settings.name}")
        self._settings = settings
        self._kind = "slurm" if isinstance(settings, SlurmLauncher) else "local"
        self._gpus: list[str] = []
        self._jobs: dict[Path, tuple[int, Any]] = {}
        self._stopping = False

    @property
    def capacity(self) -> int:
        if self._kind == "slurm":
            return sys.maxsize
        return max(1, cores() // (self._settings.cpus_per_task or 1))

    def check(self, tasks: Sequence[Task]) -> None:
        """On SLURM the envs are not tried here: a login node lacks the memory and the GPUs of the others."""
        if self._kind == "local":
            self._gpus = processes.probe(tasks)
        elif self._submitit.SlurmExecutor.affinity() < 0:
            raise InputError("hydra/launcher=submitit_slurm finds no SLURM here. Run on a login node, or use joblib.")

    def start(self, tasks: Sequence[Task]) -> None:
        taken = {slot for slot, _ in self._jobs.values()}
        slots = [slot for slot in range(len(taken) + len(tasks)) if slot not in taken][: len(tasks)]
        calls = [self._call(task, slot) for task, slot in zip(tasks, slots, strict=True)]
        try:
            with processes.signals_held(signal.SIGINT):
                jobs = self._executor(tasks[0].output.parent).submit_array(calls)
        except (OSError, RuntimeError) as error:
            raise RunError(
                f"The jobs could not be submitted: {error}. Correct hydra.launcher's keys and resume."
            ) from error
        self._jobs.update({task.folder: (slot, job) for task, slot, job in zip(tasks, slots, jobs, strict=True)})

    def wait(self, seconds: float) -> dict[Path, str | None]:
        time.sleep(seconds)
        done = [folder for folder, (_, job) in self._jobs.items() if job.done(force_check=self._stopping)]
        return {folder: self._outcome(self._jobs.pop(folder)[1]) for folder in done}

    def stop(self) -> None:
        self._stopping = True
        for _, job in self._jobs.values():
            if self._kind == "slurm":
                job.cancel(check=False)
            else:  # the local executor's own cancel allows a job one second to save
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(job.job_id), signal.SIGTERM)

    def close(self) -> None:
        """Local jobs end with this process. SLURM's are left to it."""
        processes.stop_fork_server()

    def _call(self, task: Task, slot: int) -> "_Call":
        if self._kind == "slurm":
            return _Call(task, {}, None)
        return _Call(
            task, processes.share(slot, self.capacity, cores(), self._gpus, task.config["device"]), os.getpid()
        )

    def _executor(self, logs: Path) -> Any:
        keys = self._settings.model_dump(exclude={"name"}, exclude_none=True)
        folder, retries = logs / "submitit", keys.pop("max_num_timeout")
        if self._kind == "local":
            executor = self._submitit.LocalExecutor(folder, max_num_timeout=retries)
            executor.update_parameters(timeout_min=keys["timeout_min"], signal_delay_s=keys["signal_delay_s"])
            return executor
        executor = self._submitit.AutoExecutor(folder, cluster="slurm", slurm_max_num_timeout=retries)
        keys = {key if key in _SHARED_KEYS else f"slurm_{key}": value for key, value in keys.items()}
        executor.update_parameters(name="dqn-run", **keys)
        return executor

    def _outcome(self, job: Any) -> str | None:
        if not job.paths.result_pickle.exists():  # asking for the result would wait for it
            return f"Its process ended with no result (job {job.job_id}, state {job.state}; see {job.paths.stderr})."
        error = job.exception()
        if error is None:
            return job.result()
        reasons = [line for line in str(error).splitlines() if "Error: " in line]
        return f"{reasons[-1] if reasons else 'It failed in submitit.'} See {job.paths.stderr}."


@dataclass(frozen=True)
class _Call:
    """What submitit runs."""

    task: Task
    environment: dict[str, str]
    driver: int | None
    """The process that started the sweep, if it is on the same machine."""

    def __call__(self) -> str | None:
        import submitit

        os.environ.update(self.environment)
        if self.driver is not None:
            processes.die_with(psutil.Process(self.driver).wait)

        # submitit requeues from inside its signal handler, in mid-step. Hold that back until the run has saved.
        notice = submitit.JobEnvironment._usr_sig()
        received: list[int] = []

        def interrupt(number: int, frame: object) -> None:
            raise KeyboardInterrupt

        def on_notice(number: int, frame: object) -> None:
            received.append(number)
            signal.raise_signal(signal.SIGTERM)

        signal.signal(signal.SIGTERM, interrupt)
        requeue = signal.signal(notice, on_notice)
        try:
            return self.task.execute()
        except KeyboardInterrupt:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # When SLURM pre-empts, SIGTERM comes first. The notice follows, or SIGKILL if the job was cancelled.
        deadline = time.monotonic() + (_NOTICE_SECONDS if self.driver is None else 0)
        while not received and time.monotonic() < deadline:
            time.sleep(0.1)
        if received and callable(requeue):
            requeue(notice, None)
        return "It was stopped by a signal, and has saved."

    def checkpoint(self) -> Any:
        """The same call again: a task continues whatever its folder holds."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)

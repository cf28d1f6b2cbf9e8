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
from dqn_runner.system.resources import available_bytes, cores

_SHARED_KEYS = ("timeout_min", "cpus_per_task", "gpus_per_node", "mem_gb")
_NOTICE_SECONDS = 300
_ENDS = (
    "COMPLETED",
    "FAILED",
    "CANCELLED",
    "TIMEOUT",
    "OUT_OF_MEMORY",
    "NODE_FAIL",
    "BOOT_FAIL",
    "DEADLINE",
    "REVOKED",
    "PREEMPTED",  # for good: one that is requeued is PENDING again
)


class SubmititJobs:
    def __init__(self, settings: LocalLauncher) -> None:
        self._submitit = import_extra("submitit", "sweep", f"hydra/launcher={settings.name}")
        self._settings = settings
        self._kind = "slurm" if isinstance(settings, SlurmLauncher) else "local"
        self._gpus: list[str] = []
        self._jobs: dict[Path, tuple[int, Any]] = {}
        self._stopping, self._memory = False, available_bytes()
        self._watcher: Any = None

    @property
    def capacity(self) -> int:
        if self._kind == "slurm":
            return sys.maxsize
        settings = self._settings
        room = [cores() // (settings.cpus_per_task or 1)]
        room += [len(self._gpus) // settings.gpus_per_node] if settings.gpus_per_node and self._gpus else []
        room += [self._memory // (settings.mem_gb << 30)] if settings.mem_gb else []
        return max(1, min(room))

    def check(self, tasks: Sequence[Task]) -> None:
        """On SLURM the envs are not tried here: a login node lacks the memory and the GPUs of the others."""
        if self._kind == "local":
            self._gpus = processes.probe(tasks)
            if (wanted := self._settings.gpus_per_node or 0) > len(self._gpus):
                raise InputError(
                    f"hydra.launcher.gpus_per_node={wanted}, but this machine has {len(self._gpus)}. Lower it."
                )
        elif self._submitit.SlurmExecutor.affinity() < 0:
            raise InputError("hydra/launcher=submitit_slurm finds no SLURM here. Run on a login node, or use joblib.")

    def start(self, tasks: Sequence[Task]) -> None:
        taken = {slot for slot, _ in self._jobs.values()}
        slots = [slot for slot in range(len(taken) + len(tasks)) if slot not in taken][: len(tasks)]
        calls = [self._call(task, slot) for task, slot in zip(tasks, slots, strict=True)]
        most = getattr(self._settings, "max_array_size", len(calls))
        for first in range(0, len(calls), most):
            try:
                with processes.signals_held(signal.SIGINT):
                    executor = self._executor(tasks[0].output.parent, arrays=-(-len(calls) // most))
                    jobs = executor.submit_array(calls[first : first + most])
            except (OSError, RuntimeError) as error:
                self.stop()
                raise RunError(
                    f"The jobs could not be submitted: {error}. Correct hydra.launcher's keys and resume."
                ) from error
            for task, slot, job in zip(tasks[first:], slots[first:], jobs, strict=False):
                self._jobs[task.folder] = slot, job
                if self._kind == "slurm":
                    job.watcher = self._watcher = self._watcher or _patient_watcher()
                    job.watcher.register_job(job.job_id)

    def wait(self, seconds: float) -> dict[Path, str | None]:
        time.sleep(seconds)
        if self._stopping and self._watcher:
            self._watcher.update()  # once for all jobs
        done = [folder for folder, (_, job) in self._jobs.items() if job.done()]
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
        each = 1 if self._settings.gpus_per_node is None else self._settings.gpus_per_node
        return _Call(
            task, processes.share(slot, self.capacity, cores(), self._gpus, task.config["device"], each), os.getpid()
        )

    def _executor(self, logs: Path, arrays: int) -> Any:
        keys = self._settings.model_dump(exclude={"name", "max_array_size"}, exclude_none=True)
        folder, retries = logs / "submitit", keys.pop("max_num_timeout")
        if self._kind == "local":
            executor = self._submitit.LocalExecutor(folder, max_num_timeout=retries)
            executor.update_parameters(timeout_min=keys["timeout_min"], signal_delay_s=keys["signal_delay_s"])
            return executor
        executor = self._submitit.AutoExecutor(folder, cluster="slurm", slurm_max_num_timeout=retries)
        keys["array_parallelism"] = max(1, keys["array_parallelism"] // arrays)
        keys = {key if key in _SHARED_KEYS else f"slurm_{key}": value for key, value in keys.items()}
        executor.update_parameters(name="dqn-run", **keys)
        return executor

    def _outcome(self, job: Any) -> str | None:
        if not job.paths.result_pickle.exists():  # asking for the result would wait for it
            return f"Its process ended with no result (job {job.job_id}, state {job.state}; see {job.paths.stderr})."
        if job.exception() is None:
            return job.result()
        last_words = (job.stderr() or "").strip().rpartition("\n")[2]
        return f"{last_words or 'It failed in submitit.'} See {job.paths.stderr}."


def _patient_watcher() -> Any:
    """submitit takes any state that it does not know, such as SUSPENDED, for an end, and stops asking."""
    from submitit.slurm.slurm import SlurmInfoWatcher

    class Patient(SlurmInfoWatcher):
        def is_done(self, job_id: str, mode: str = "standard") -> bool:
            return self.get_state(job_id, mode=mode).upper().startswith(_ENDS)

    return Patient(delay_s=60)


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

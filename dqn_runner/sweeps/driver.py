"""Running a sweep to its end, from the start or from wherever it stopped."""

import contextlib
import math
import shlex
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from dqn_runner.config.library import Library
from dqn_runner.errors import InputError, Interrupted, RunError, warn
from dqn_runner.storage.folder import RunFolder, unique_folder
from dqn_runner.storage.manifest import Job, Manifest, is_sweep
from dqn_runner.sweeps import plan, settings
from dqn_runner.sweeps.launchers.local import LocalJobs
from dqn_runner.sweeps.launchers.submitit import SubmititJobs
from dqn_runner.sweeps.resume import amend_sweep
from dqn_runner.sweeps.search import Search
from dqn_runner.sweeps.task import Launcher, Task
from dqn_runner.sweeps.view import Row, View
from dqn_runner.system.resources import cores
from dqn_runner.system.signals import handled_by

_LOCK = ".lock"
_POLL_SECONDS = 0.5
_SLURM_BATCH = 4
_LAST_LINES = 60


def start_sweep(library: Library, texts: Sequence[str]) -> int:
    """Run the sweep that `texts` describe, and return the exit status."""
    manifest, folder = plan.new_sweep(library, texts)
    if folder is not None:
        _check_unused(folder)
    with contextlib.closing(_make_launcher(manifest)) as launcher:
        search = _make_search(manifest, launcher)
        _check(manifest, search, launcher, folder or Path("outputs", "sweep"))
        try:
            folder = folder or unique_folder(Path("outputs"), "sweep")
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{error.filename} cannot be created: {error.strerror}. Set hydra.sweep.dir.") from error
        with _locked(folder):
            _check_unused(folder)
            return _Sweep(folder, manifest, launcher, search).run()


def resume_sweep(folder: Path, texts: Sequence[str]) -> int:
    """Finish the sweep in `folder`, and return the exit status."""
    with _locked(folder):
        manifest = Manifest.read(folder)
        amend_sweep(manifest, texts, folder)
        for job in manifest.jobs:
            run = RunFolder(folder / job.folder)
            if run.read_summary().get("status") != "finished" and run.is_live():  # asking touches the folder
                raise InputError(f"{folder / job.folder} is still running. Stop it or let it end, then resume.")
        with contextlib.closing(_make_launcher(manifest)) as launcher:
            search = _make_search(manifest, launcher)
            _check(manifest, search, launcher, folder)
            return _Sweep(folder, manifest, launcher, search).run()


def _make_launcher(manifest: Manifest) -> Launcher:
    launcher = settings.read_launcher(manifest.launcher)
    if isinstance(launcher, settings.LocalLauncher):
        return SubmititJobs(launcher)
    if isinstance(launcher, settings.RayLauncher):
        from dqn_runner.sweeps.launchers.ray import RayJobs

        return RayJobs(launcher)
    wanted = launcher.n_jobs if isinstance(launcher, settings.JoblibLauncher) else 1
    capacity = wanted if wanted > 0 else max(1, cores() + 1 + wanted)
    return LocalJobs(min(capacity, manifest.size))


def _make_search(manifest: Manifest, launcher: Launcher) -> Search | None:
    if manifest.sweeper["name"] != "optuna":
        return None
    if manifest.sweeper["n_jobs"] is None:  # recorded, so that a resume on another machine draws the same trials
        manifest.sweeper["n_jobs"] = (
            _SLURM_BATCH if manifest.launcher["name"] == "submitit_slurm" else launcher.capacity
        )
    sweeper = settings.read_sweeper(manifest.sweeper)
    assert isinstance(sweeper, settings.OptunaSweeper)
    library = Library(manifest.config_dirs, manifest.config_file)
    return Search(sweeper, library, plan.axes_of(manifest, library))


def _check(manifest: Manifest, search: Search | None, launcher: Launcher, folder: Path) -> None:
    """Refuse a sweep with a job that cannot start. A job that has had a turn reports its own faults."""
    jobs = [job for job in manifest.jobs if job.error is None and not RunFolder(folder / job.folder).exists()]
    if search is not None and not manifest.jobs:
        jobs = search.corners()
    for warning in plan.warnings(jobs):
        warn(warning)
    launcher.check([_task(job, folder) for job in jobs])


def _check_unused(folder: Path) -> None:
    if is_sweep(folder):
        raise InputError(
            f"{folder} already holds a sweep. Continue it with {_resume(folder)}, or set another hydra.sweep.dir."
        )
    if folder.exists() and (not folder.is_dir() or any(path.name != _LOCK for path in folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Set hydra.sweep.dir to a new one.")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise InputError(f"The sweep in {folder} is still running. Stop it or let it end first.") from None
    except OSError as error:
        raise InputError(f"{folder} cannot be written to: {error.strerror}. Use a folder of your own.") from error
    try:
        yield
    finally:
        lock.release()


def _resume(folder: Path) -> str:
    return f"dqn-run {shlex.quote(f'resume={folder}')}"


def _task(job: Job, folder: Path) -> Task:
    assert job.config is not None
    folder = folder.resolve()
    return Task(folder / job.folder, folder / "logs" / f"{job.folder}.log", job.config, job.overrides)


def _summary(job: Job, folder: Path) -> dict[str, Any]:
    return RunFolder(folder / job.folder).read_summary()


def _is_done(job: Job, folder: Path) -> bool:
    summary = _summary(job, folder)
    if job.config is None or summary.get("status") != "finished":
        return False
    if summary["steps"] >= job.config["total_steps"]:
        return True
    saved = RunFolder(folder / job.folder).read_config()  # it may have ended early, at stop_at_return
    return (saved.total_steps, saved.stop_at_return) == (job.config["total_steps"], job.config["stop_at_return"])


class _Sweep:
    def __init__(self, folder: Path, manifest: Manifest, launcher: Launcher, search: Search | None) -> None:
        self._folder = folder
        self._manifest = manifest
        self._launcher = launcher
        self._search = search
        self._view = View()
        self._signals: list[int] = []
        self._status: dict[str, str] = {}

    def run(self) -> int:
        jobs = self._manifest.jobs
        with self._noting_signals(), contextlib.closing(self._view):
            self._manifest.write(self._folder)
            self._view.say(f"Sweep folder: {self._folder}; {self._manifest.size} job(s)")
            self._run_jobs(jobs)
            while self._search and not self._signals and (batch := self._search.next_batch(self._history())):
                jobs.extend(batch)
                self._manifest.write(self._folder)
                self._run_jobs(batch)
                self._check_scores()
        self._report()
        if self._signals:
            raise Interrupted(self._signals[0])
        return int("failed" in self._status.values())

    def _run_jobs(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            done = _is_done(job, self._folder)
            self._status[job.folder] = "finished" if done else "failed" if job.config is None else "waiting"
            if job.config is None:
                self._view.ended(self._row(job), "")
        queue = [job for job in jobs if self._status[job.folder] == "waiting"]
        running: dict[Path, Job] = {}
        stopping = False
        while running or (queue and not self._signals):
            if self._signals and not stopping:
                stopping = True
                self._view.say("Stopping: each running job is saving. Press Ctrl-C again to end them unsaved.")
                self._launcher.stop()
            elif not self._signals and queue and (free := self._launcher.capacity - len(running)):
                starting, queue = queue[:free], queue[free:]
                tasks = [_task(job, self._folder) for job in starting]
                self._launcher.start(tasks)
                running.update({task.folder: job for task, job in zip(tasks, starting, strict=True)})
                self._status.update({job.folder: "running" for job in starting})
            self._view.progress(
                [self._row(job) for job in running.values()], list(self._status.values()), self._manifest.size
            )
            for folder, error in self._launcher.wait(_POLL_SECONDS).items():
                self._record(running.pop(folder), error)

    def _record(self, job: Job, error: str | None) -> None:
        summary = _summary(job, self._folder)
        status = summary.get("status")
        if error is None:
            self._status[job.folder] = "finished"
        elif self._signals and not (status == "failed" and summary["error"] in error):
            self._status[job.folder], error = "interrupted", None
        else:
            self._status[job.folder] = "failed"
            if status == "interrupted":
                error = "A signal stopped it, and it has saved."
            elif status == "running":  # it died too suddenly to say so itself
                _mark_failed(_task(job, self._folder), error)
        if error != job.error:
            job.error = error
            self._manifest.write(self._folder)
        self._view.ended(self._row(job), self._objective)

    @property
    def _objective(self) -> str:
        return next((job.config["objective"] for job in self._manifest.jobs if job.config), "")

    def _history(self) -> list[tuple[Job, float | None]]:
        """Each trial with its score, or None if it has none."""
        history = []
        for job in self._manifest.jobs:
            score = _summary(job, self._folder).get(self._objective) if self._status[job.folder] == "finished" else None
            history.append((job, score if isinstance(score, int | float) and math.isfinite(score) else None))
        return history

    def _check_scores(self) -> None:
        if "finished" in self._status.values() and all(score is None for _, score in self._history()):
            raise RunError(
                f"The finished trials in {self._folder} have no value for objective={self._objective}, so the search "
                "has nothing to go by. Start one with another objective."
            )

    def _row(self, job: Job) -> Row:
        log = self._folder / job.folder / "run.log"
        return Row(
            job=job.folder,
            setting=" ".join(text for text in job.overrides if text not in self._manifest.overrides),
            status=self._status[job.folder],
            summary=_summary(job, self._folder),
            error=job.error,
            log=log if log.exists() else self._folder / "logs" / f"{job.folder}.log",
        )

    def _report(self) -> None:
        self._view.results([self._row(job) for job in self._manifest.jobs], self._objective, self._manifest.size)
        scored = [(score, job) for job, score in self._history() if score is not None]
        if self._search and scored:
            pick = max if self._manifest.sweeper["direction"] == "maximize" else min
            score, job = pick(scored, key=lambda pair: pair[0])
            self._view.say(f"Best: job {job.folder}, {self._objective} {score:.5g}, with {shlex.join(job.overrides)}")
        if self._signals or "failed" in self._status.values():
            self._view.say(f"To continue, and to try failed jobs again: {_resume(self._folder)}")
        else:
            self._view.say(f"To compare the jobs: dqn-report {shlex.quote(str(self._folder))}")

    @contextlib.contextmanager
    def _noting_signals(self) -> Iterator[None]:
        def note(number: int, frame: object) -> None:
            if self._signals and number == signal.SIGINT:
                raise KeyboardInterrupt
            self._signals.append(number)

        with handled_by(note):
            yield


def _mark_failed(task: Task, error: str) -> None:
    """Write what a job that died suddenly could not: the cause, and the last things that its process printed."""
    run = RunFolder(task.folder)
    with contextlib.suppress(OSError):
        run.write_summary({**run.read_summary(), "status": "failed", "error": error})
        printed = task.output.read_text(encoding="utf-8", errors="replace").splitlines()[-_LAST_LINES:]
        with run.log.open("a", encoding="utf-8") as log:
            print(*printed, error, sep="\n", file=log)

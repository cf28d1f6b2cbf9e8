"""Running a sweep's jobs to their end, from the start or from wherever they stopped."""

import contextlib
import shlex
from pathlib import Path
from typing import Any

from dqn_runner.config.schema import TrackerConfig
from dqn_runner.errors import Interrupted, RunError, as_argument
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Job
from dqn_runner.sweeps import winner
from dqn_runner.sweeps.plan import Plan
from dqn_runner.sweeps.search import Search
from dqn_runner.sweeps.task import Launcher, Task
from dqn_runner.sweeps.trials import read_trials
from dqn_runner.sweeps.view import Row, View
from dqn_runner.system.signals import Stop
from dqn_runner.trackers.client import Sent

_POLL_SECONDS = 0.5
_LAST_LINES = 60


class Driver:
    def __init__(self, plan: Plan, launcher: Launcher) -> None:
        self._plan, self._folder, self._manifest, self._launcher = plan, plan.folder, plan.manifest, launcher
        self._view, self._stop = View(), Stop()
        self._status: dict[str, str] = {}

    def run(self, search: Search | None = None) -> None:
        """Run the manifest's jobs that have not had a turn yet, and then all of a search's."""
        with self._stop.listening(), contextlib.closing(self._view):
            if not self._status:
                self._view.say(f"Sweep folder: {self._folder}; {self._manifest.size} job(s)")
            self._run_new_jobs()
            while search and not self._stop.signal:
                trials = read_trials(self._manifest, self._folder)
                search.copy_to_database(trials)
                if any(trial.finished for trial in trials) and all(trial.score is None for trial in trials):
                    raise RunError(
                        f"The finished trials in {self._folder} have no value for objective={self._objective}, so the "
                        "search has nothing to go by. Start one with another objective."
                    )
                if not (jobs := search.next_jobs(trials)):
                    break
                self._plan.add(jobs)
                self._run_new_jobs()
        if self._stop.signal:
            self.report(search)
            raise Interrupted(self._stop.signal)

    def report(self, search: Search | None = None) -> int:
        """Show the closing table, and return the exit status."""
        rows = [self._row(job) for job in self._manifest.jobs]
        self._view.results(rows, self._objective, self._manifest.size if self._stop.signal else len(rows))
        if search:
            for line in winner.announce(read_trials(self._manifest, self._folder), search.settings, self._folder):
                self._view.say(line)
        failed = "failed" in self._status.values()
        if self._stop.signal or failed:
            self._view.say(f"To continue, and to try failed jobs again: dqn-run {as_argument('resume', self._folder)}")
        else:
            self._view.say(f"To compare the jobs: dqn-report {shlex.quote(str(self._folder))}")
        return int(failed)

    def _run_new_jobs(self) -> None:
        manifest = self._manifest
        manifest.write(self._folder)
        queue = []
        for number, job in enumerate(manifest.jobs):
            if job.folder not in self._status:
                self._status[job.folder] = "failed" if job.config is None else self._ended_as(job) or "waiting"
                if job.config is None:
                    self._view.ended(self._row(job), "")
                queue += [number] * (self._status[job.folder] == "waiting")
        capacity = min(self._launcher.capacity, manifest.sweeper.get("max_batch_size") or self._launcher.capacity)
        running: dict[Path, Task] = {}
        stopping = False
        while running or (queue and not self._stop.signal):
            if self._stop.signal and not stopping:
                stopping = True
                self._view.say("Stopping: each running job is saving. Press Ctrl-C again to end them unsaved.")
                self._launcher.stop()
            elif not self._stop.signal and queue and (free := capacity - len(running)):
                tasks, queue = [Task.of(manifest, number, self._folder) for number in queue[:free]], queue[free:]
                self._launcher.start(tasks)
                running.update({task.folder: task for task in tasks})
                self._status.update({manifest.jobs[task.number].folder: "running" for task in tasks})
            shown = [self._row(manifest.jobs[task.number]) for task in list(running.values())[:_LAST_LINES]]
            self._view.progress(shown, list(self._status.values()), manifest.size)
            for folder, error in self._launcher.wait(_POLL_SECONDS).items():
                self._record(running.pop(folder), error)

    def _ended_as(self, job: Job) -> str | None:
        """Its status, if it has nothing left to do."""
        summary, config = self._summary(job), job.config or {}
        if summary.get("status") != "finished":
            return "pruned" if summary.get("status") == "pruned" else None
        run, tracker = RunFolder(self._folder / job.folder), TrackerConfig(**config.get("tracker", {}))
        if any(
            not Sent.read(run.path, each).complete or run.read_config().tracker != tracker for each in tracker.options
        ):
            return None
        if summary["steps"] >= config["total_steps"]:
            return "finished"
        saved = run.read_config()  # it may have been ended early
        same_end = (saved.total_steps, saved.stop_at_return) == (config["total_steps"], config["stop_at_return"])
        return "finished" if same_end else None

    def _record(self, task: Task, error: str | None) -> None:
        job = self._manifest.jobs[task.number]
        summary = self._summary(job)
        status = summary.get("status")
        if error is None:
            self._status[job.folder] = "pruned" if status == "pruned" else "finished"
        elif self._stop.signal and not (status == "failed" and " ".join(summary["error"].split()) in error):
            self._status[job.folder], error = "interrupted", None
        else:
            self._status[job.folder] = "failed"
            if status == "interrupted":
                error = "A signal stopped it, and it has saved."
            elif status == "running":  # it died too suddenly to say so itself
                _mark_failed(task, error)
        if error != job.error:
            job.error = error
            self._manifest.write(self._folder)
        self._view.ended(self._row(job), self._objective)

    @property
    def _objective(self) -> str:
        return next((job.config["objective"] for job in self._manifest.jobs if job.config), "")

    def _summary(self, job: Job) -> dict[str, Any]:
        return RunFolder(self._folder / job.folder).read_summary()

    def _row(self, job: Job) -> Row:
        run = RunFolder(self._folder / job.folder)
        failed_early = job.error and not run.exists()
        return Row(
            job=job.folder,
            setting=" ".join(text for text in job.overrides if text not in self._manifest.overrides),
            status=self._status[job.folder],
            summary=self._summary(job),
            error=job.error,
            log=self._folder / "logs" / f"{self._manifest.jobs.index(job)}.log" if failed_early else run.log,
        )


def _mark_failed(task: Task, error: str) -> None:
    """Write what a job that died suddenly could not: the cause, and the last things that its process printed."""
    run = RunFolder(task.folder)
    with contextlib.suppress(OSError):
        run.write_summary({**run.read_summary(), "status": "failed", "error": error})
        printed = task.output.read_text(encoding="utf-8", errors="replace").splitlines()[-_LAST_LINES:]
        with run.log.open("a", encoding="utf-8") as log:
            print(*printed, error, sep="\n", file=log)

"""Starting a sweep, or resuming one: its launcher, its checks and its folder."""

import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from dqn_runner.config.library import Library
from dqn_runner.errors import InputError, as_argument
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.locks import LOCK, holding
from dqn_runner.storage.manifest import Job, Manifest, is_sweep
from dqn_runner.sweeps import settings
from dqn_runner.sweeps.driver import Driver
from dqn_runner.sweeps.hydra_job import HydraCallbacks, whole_config
from dqn_runner.sweeps.launchers.local import LocalJobs
from dqn_runner.sweeps.launchers.submitit import SubmititJobs
from dqn_runner.sweeps.plan import Plan
from dqn_runner.sweeps.resume import amend_sweep
from dqn_runner.sweeps.search import Search
from dqn_runner.sweeps.task import Launcher, Task
from dqn_runner.system.resources import cores

_SLURM_BATCH = 4


def resume_sweep(folder: Path, texts: Sequence[str]) -> int:
    """Finish the sweep in `folder`, and return the exit status. Its grid needs none of the user's files any more."""
    with locked(folder):
        manifest = Manifest.read(folder)
        amend_sweep(manifest, texts, folder)
        for job in manifest.jobs:
            run = RunFolder(folder / job.folder)
            if run.read_summary().get("status") != "finished" and run.is_live():  # asking touches the folder
                raise InputError(f"{folder / job.folder} is still running. Stop it or let it end, then resume.")
        searching = manifest.sweeper["name"] == "optuna"
        plan = Plan(Library(manifest.config_dirs, manifest.config_file) if searching else Library(), manifest, folder)
        with contextlib.closing(make_launcher(manifest)) as launcher:
            search = make_search(plan, launcher)
            check_jobs(
                plan,
                launcher,
                [job for job in manifest.jobs if not (job.error or RunFolder(folder / job.folder).exists())],
            )
            config = whole_config(
                next((job.config for job in manifest.jobs if job.config), {}), (manifest.hydra or [{}])[0], folder, {}
            )
            callbacks, driver = HydraCallbacks(config), Driver(plan, launcher)
            callbacks.on_multirun_start(config=config)
            driver.run(search)
            callbacks.on_multirun_end(config=config)
            return driver.report(search)


def make_launcher(manifest: Manifest) -> Launcher:
    launcher = settings.read_launcher(manifest.launcher)
    if isinstance(launcher, settings.LocalLauncher):
        return SubmititJobs(launcher)
    if isinstance(launcher, settings.RayLauncher):
        from dqn_runner.sweeps.launchers.ray import RayJobs

        return RayJobs(launcher)
    wanted = launcher.n_jobs if isinstance(launcher, settings.JoblibLauncher) else 1
    capacity = wanted if wanted > 0 else max(1, cores() + 1 + wanted)
    return LocalJobs(min(capacity, manifest.size or capacity))


def make_search(plan: Plan, launcher: Launcher) -> Search | None:
    manifest = plan.manifest
    if manifest.sweeper["name"] != "optuna":
        return None
    if manifest.sweeper["n_jobs"] is None:  # recorded, so that a resume on another machine draws the same trials
        manifest.sweeper["n_jobs"] = _SLURM_BATCH if launcher.capacity == sys.maxsize else launcher.capacity
    sweeper = settings.read_sweeper(manifest.sweeper)
    assert isinstance(sweeper, settings.OptunaSweeper)
    return Search(sweeper, plan)


def check_jobs(plan: Plan, launcher: Launcher, jobs: Sequence[Job]) -> None:
    """Refuse a sweep with a job that cannot start. A job that has had a turn reports its own faults."""
    trial = plan.manifest.model_copy(update={"jobs": list(jobs)})
    launcher.check([Task.of(trial, number, plan.folder) for number in range(len(jobs))])


def check_unused(folder: Path) -> None:
    if is_sweep(folder):
        resume = as_argument("resume", folder)
        raise InputError(
            f"{folder} already holds a sweep. Set another hydra.sweep.dir, or continue it: dqn-run {resume}"
        )
    if folder.exists() and (not folder.is_dir() or any(path.name != LOCK for path in folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Set hydra.sweep.dir to a new one.")


def locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    return holding(
        folder, f"The sweep in {folder} is still running. Stop it or let it end first.", "Set hydra.sweep.dir."
    )

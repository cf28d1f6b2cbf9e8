"""What our Hydra plugins do: our sweepers on any launcher, and our launchers under any sweeper."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.plugins import Plugins
from hydra.core.utils import JobReturn, JobStatus
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf

from dqn_runner.config.overrides import is_hydras
from dqn_runner.config.secrets import without_passwords
from dqn_runner.errors import RunError, warn
from dqn_runner.storage.folder import RunFolder
from dqn_runner.storage.manifest import Job, is_sweep
from dqn_runner.sweeps import settings, start
from dqn_runner.sweeps.axes import grid
from dqn_runner.sweeps.driver import Driver
from dqn_runner.sweeps.launchers.foreign import ForeignJobs
from dqn_runner.sweeps.plan import Plan
from dqn_runner.sweeps.task import Launcher


@dataclass
class Sweep:
    """The one that `dqn-run` has asked Hydra for."""

    plan: Plan
    cleanup: ExitStack
    status: int = 0
    driver: Driver | None = None  # under another author's sweeper, which launches batch by batch


_SWEEP: ContextVar[Sweep] = ContextVar("sweep")


@contextmanager
def sweeping(plan: Plan) -> Iterator[Sweep]:
    start.check_unused(plan.folder)
    with ExitStack() as cleanup:
        cleanup.callback(_SWEEP.reset, _SWEEP.set(current := Sweep(plan, cleanup)))
        yield current
        if current.driver:
            current.status = current.driver.report()


def sweep(context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
    current = _SWEEP.get()
    plan, manifest = current.plan, current.plan.manifest
    if manifest.sweeper["name"] == "basic":
        plan.add(plan.jobs(list(grid(plan.axes()))))
    if settings.is_ours(config.hydra.launcher):
        launcher = start.make_launcher(manifest)
    else:
        theirs = Plugins.instance().instantiate_launcher(
            hydra_context=context, task_function=task_function, config=config
        )
        launcher = ForeignJobs(theirs, plan.library)
    current.cleanup.enter_context(closing(launcher))
    search = start.make_search(plan, launcher)
    jobs = plan.corners() if search else manifest.jobs
    if search:
        search.check_new(jobs)
    _begin(current, launcher, jobs)
    saved: Any = OmegaConf.to_container(config, enum_to_str=True)
    saved["hydra"]["job"]["env_set"] = manifest.hydra[0]["job"]["env_set"]  # without what `env_copy` took
    saved["hydra"] = without_passwords(saved["hydra"])
    OmegaConf.save(saved, plan.folder / "multirun.yaml")
    driver = Driver(plan, launcher)
    driver.run(search)
    current.status = driver.report(search)


def launch(job_overrides: Sequence[Sequence[str]]) -> list[JobReturn]:
    """One batch of another author's sweeper. Its jobs join the manifest, so `resume=SWEEP` finishes them."""
    current = _SWEEP.get()
    plan, manifest = current.plan, current.plan.manifest
    fixed = [text for text in manifest.overrides if is_hydras(text.lstrip("+"))]
    jobs = [
        plan.job([*map(_as_typed, texts), *fixed], len(manifest.jobs) + i, []) for i, texts in enumerate(job_overrides)
    ]
    if current.driver is None:
        launcher = current.cleanup.enter_context(closing(start.make_launcher(manifest)))
        _begin(current, launcher, jobs)
        current.driver = Driver(plan, launcher)
    plan.add(jobs)
    current.driver.run()
    return [_returned(job, plan.folder) for job in jobs]


def _as_typed(text: str) -> str:
    """Without the `++` that Hydra needed on a new key inside a section."""
    return text.removeprefix("++") if "." in text.partition("=")[0] else text


def _begin(current: Sweep, launcher: Launcher, jobs: Sequence[Job]) -> None:
    for warning in current.plan.warnings:
        warn(warning)
    start.check_jobs(current.plan, launcher, jobs)
    current.cleanup.enter_context(start.locked(current.plan.folder))
    if is_sweep(current.plan.folder):  # another has taken it since it was found unused
        start.check_unused(current.plan.folder)


def _returned(job: Job, sweep: Path) -> JobReturn:
    assert job.config is not None
    failed = job.error is not None
    result = JobReturn(
        job.overrides, OmegaConf.create(job.config), working_dir=str(sweep / job.folder), task_name="run"
    )
    result.status = JobStatus.FAILED if failed else JobStatus.COMPLETED
    score = RunFolder(sweep / job.folder).read_summary().get(job.config["objective"])
    result.return_value = RunError(f"Job {job.folder} failed: {job.error}") if failed else score
    return result

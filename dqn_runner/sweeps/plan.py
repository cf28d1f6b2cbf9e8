"""From a command line to a manifest in which every job has been composed and checked."""

from collections.abc import Sequence
from pathlib import Path

from dqn_runner.config.compose import assemble
from dqn_runner.config.library import Library
from dqn_runner.config.overrides import is_sweep_setting, parse, split
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import ForeignKey, resolve
from dqn_runner.errors import InputError, did_you_mean
from dqn_runner.run.configure import check, new_config, typing_warnings
from dqn_runner.storage.manifest import Job, Manifest
from dqn_runner.sweeps import settings
from dqn_runner.sweeps.axes import Axis, grid, read_axis, unwrapped

_SECTIONS = ("sweep", "launcher", "sweeper")
OBJECTIVES = (
    *("eval_return_mean", "eval_return_std", "eval_success_rate", "best_eval_return_mean", "recent_return"),
    *("steps", "updates", "episodes", "train_seconds", "steps_per_second"),
)


def new_sweep(library: Library, texts: Sequence[str]) -> tuple[Manifest, Path | None]:
    """The manifest of the sweep that `texts` describe, and the folder that they ask for. A search has no jobs yet."""
    texts = [unwrapped(text) for text in texts]
    own = [text for text in texts if is_sweep_setting(split(text)[1])]
    typed = [read_axis(text, library) for text in texts if text not in own]
    first = [axis.at(axis.extremes[0]) for axis in typed]
    raw = assemble(library, parse([*first, *own])).data
    hydra = resolve(raw, ["hydra"])["hydra"]
    if not isinstance(hydra, dict) or not all(isinstance(hydra.get(key, {}), dict) for key in _SECTIONS):
        raise InputError("hydra.sweep, hydra.launcher and hydra.sweeper hold keys. Choose as in hydra/launcher=joblib.")

    sweeper = settings.read_sweeper(hydra["sweeper"])
    keys = {axis.key for axis in typed}
    from_params = [f"{key}={value}" for key, value in sweeper.params.items() if key.lstrip("+") not in keys]
    manifest = Manifest(
        overrides=[*from_params, *(axis.text for axis in typed)],
        config_dirs=[str(folder.resolve()) for folder in library.config_dirs],
        config_file=str(library.primary.resolve()) if library.primary else None,
        launcher=settings.read_launcher(hydra["launcher"]).model_dump(exclude_unset=True),
        sweeper=sweeper.model_dump(exclude={"params"}),
    )
    axes = axes_of(manifest, library)
    if sweeper.name == "basic":
        manifest.jobs = compose_jobs(library, list(grid(axes)))

    jobs = manifest.jobs or corner_jobs(library, axes)
    if sweeper.name == "optuna":
        _check_objective(Config.model_validate(jobs[0].config))

    # A run_dir that is the same for every job can only mean the sweep's folder.
    asked = {job.config["run_dir"] for job in jobs if job.config} - {None}
    asked |= {settings.read_folder(hydra.get("sweep", {}))} - {None}
    if len(asked) > 1:
        raise InputError(
            "A sweep numbers its jobs' folders. Leave run_dir out, and name the sweep with hydra.sweep.dir."
        )
    return manifest, next((Path(folder).expanduser() for folder in asked), None)


def _check_objective(config: Config) -> None:
    name = config.objective
    if name not in OBJECTIVES:
        hint = did_you_mean(name, OBJECTIVES) or f" Choose from {', '.join(OBJECTIVES)}."
        raise InputError(f"objective={name} is not a number in a run's summary.{hint}")
    if "eval_" in name and not config.eval.episodes:
        raise InputError(f"objective={name} needs an evaluation. Raise eval.episodes, or set objective=recent_return.")


def axes_of(manifest: Manifest, library: Library) -> list[Axis]:
    axes = [read_axis(text, library) for text in manifest.overrides]
    for index, axis in enumerate(axes):
        for later in axes[index + 1 :]:
            if later.key == axis.key and (axis.varies or later.varies):
                raise InputError(f"{axis.text} and {later.text} set the same key. Give all of its values in one list.")
    return axes


def corner_jobs(library: Library, axes: Sequence[Axis]) -> list[Job]:
    """Jobs that try each choice and each end of a search's axes, so that a bad one is refused before any trial."""
    first = [axis.at(axis.extremes[0]) for axis in axes]
    others = (
        [*first[:i], axis.at(value), *first[i + 1 :]] for i, axis in enumerate(axes) for value in axis.extremes[1:]
    )
    return compose_jobs(library, [first, *others])


def compose_jobs(library: Library, combinations: Sequence[Sequence[str]]) -> list[Job]:
    """One job for each distinct combination. A key of one option reaches only the jobs that chose that option."""
    jobs: dict[tuple[str, ...], Config] = {}
    foreign: list[ForeignKey] = []
    for texts in combinations:
        try:
            kept, config = compose_job(library, texts, foreign)
        except InputError as error:
            shared = set(combinations[0]).intersection(*combinations)
            own = " ".join(text for text in texts if text not in shared)
            raise InputError(f"In the job with {own}: {error}" if own else str(error)) from error
        jobs.setdefault(tuple(kept), config)
    used = {split(text)[1] for texts in jobs for text in texts}
    for fault in foreign:
        if fault.key not in used:
            raise fault
    return [
        Job(folder=str(i), overrides=list(texts), config=config.to_dict())
        for i, (texts, config) in enumerate(jobs.items())
    ]


def compose_job(library: Library, texts: Sequence[str], foreign: list[ForeignKey]) -> tuple[list[str], Config]:
    """The overrides that apply to this job, and its config. Those that were left out are added to `foreign`."""
    try:
        config = new_config(library, parse(texts))
    except ForeignKey as fault:
        rest = [text for text in texts if split(text)[1] != fault.key]
        if len(rest) == len(texts):
            raise
        foreign.append(fault)
        return compose_job(library, rest, foreign)
    if config.resume is not None:
        raise InputError("A sweep's jobs cannot set resume. Use init_from, or continue a sweep with resume=SWEEP.")
    check(config)
    return list(texts), config


def warnings(jobs: Sequence[Job]) -> list[str]:
    """Each warning once. A key counts as having no effect only if it has none in any job."""
    found: dict[str, None] = {}
    idle = []
    for job in jobs:
        if job.config is not None:
            config = Config.model_validate(job.config)
            found.update(dict.fromkeys(check(config)))
            idle.append(set(typing_warnings(config, parse(job.overrides))))
    return [*sorted(set.intersection(*idle) if idle else ()), *found]

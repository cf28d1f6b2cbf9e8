"""From a command line to a manifest in which every job has been composed and checked."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn_runner.config.compose import naming_files, select
from dqn_runner.config.library import Library, Selection
from dqn_runner.config.overrides import TEXT_KEYS, is_hydras, is_sweep_setting, parse, spelled, split
from dqn_runner.config.resolving import resolve_key
from dqn_runner.config.schema import Config
from dqn_runner.config.validation import ForeignKey, validate
from dqn_runner.errors import InputError, did_you_mean
from dqn_runner.run.configure import check, config_of, typing_warnings
from dqn_runner.storage.manifest import FILE, Job, Manifest
from dqn_runner.sweeps import settings
from dqn_runner.sweeps.axes import Axis, read_axis, unwrapped
from dqn_runner.system.streams import say

_FOR_A_JOB = ("callbacks", "job", "job_logging", "output_subdir", "verbose", "runtime")
_RESERVED = ("logs", FILE, "multirun.yaml", "best.yaml", "optuna.db")
OBJECTIVES = (
    *("eval_return_mean", "eval_return_std", "eval_length_mean", "eval_raw_return_mean", "eval_success_rate"),
    *("eval_capped", "best_eval_return_mean", "recent_return", "estimate", "estimate_low"),
    *("eval_win_rate", "eval_draw_rate", "eval_loss_rate"),
    *("steps", "updates", "episodes", "train_seconds", "steps_per_second"),
)


@dataclass
class Plan:
    """A sweep as it was asked for. Its jobs are added to the manifest as they are composed."""

    library: Library
    manifest: Manifest
    folder: Path

    def __post_init__(self) -> None:
        self._folders = {job.folder for job in self.manifest.jobs}
        self._sections = {json.dumps(section): i for i, section in enumerate(self.manifest.hydra)}
        self._warnings: dict[str, None] = {}
        self._idle: set[str] | None = None

    @property
    def warnings(self) -> list[str]:
        """About the jobs composed so far, each once. A key counts as having no effect only if it has none in any."""
        return [*sorted(self._idle or ()), *self._warnings]

    def jobs(self, combinations: Sequence[Sequence[str]]) -> list[Job]:
        """One job for each distinct combination. A key of one option reaches only the jobs that chose that option."""
        jobs: dict[tuple[str, ...], Job] = {}
        foreign: list[ForeignKey] = []
        shown = time.monotonic()
        for done, texts in enumerate(combinations):
            if time.monotonic() - shown > 2:
                shown = time.monotonic()
                say(f"Checked {done:,} of {len(combinations):,} jobs")
            try:
                job = self.job(texts, len(self.manifest.jobs) + len(jobs), foreign)
            except InputError as error:
                shared = set(combinations[0]).intersection(*combinations)
                own = " ".join(text for text in texts if text not in shared)
                raise InputError(f"In the job with {own}: {error}" if own else str(error)) from error
            jobs.setdefault(tuple(job.overrides), job)
        used = {split(text)[1] for texts in jobs for text in texts}
        for fault in foreign:
            if fault.key not in used:
                raise fault
        return list(jobs.values())

    def add(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.folder in self._folders:
                raise InputError(
                    f"Two jobs would share the folder {job.folder}. Put all that differs between them into "
                    "hydra.sweep.subdir, as ${hydra.job.override_dirname} or ${hydra.job.num} does."
                )
            self._folders.add(job.folder)
            self.manifest.jobs.append(job)

    def job(self, texts: Sequence[str], number: int, foreign: list[ForeignKey]) -> Job:
        """Overrides of options that this job has not chosen are left out, and added to `foreign`."""
        overrides = parse([*texts, *self.manifest.settings])
        selection = select(self.library, overrides)
        data, hydra = selection.data, selection.data["hydra"]
        hydra["job"] |= {"num": number, "id": str(number)}
        hydra["mode"], hydra["sweep"]["dir"] = "MULTIRUN", str(self.folder)
        try:
            with naming_files(selection, overrides):
                subdir = _subfolder(
                    str(number)
                    if hydra["sweep"]["subdir"] == "${hydra.job.num}"
                    else resolve_key(data, "hydra.sweep.subdir")
                )
            hydra["runtime"]["output_dir"] = str(self.folder.absolute() / subdir)
            config = config_of(self.library, selection, overrides)
        except ForeignKey as fault:
            rest = [text for text in texts if split(text)[1] != fault.key]
            if len(rest) == len(texts):
                raise
            foreign.append(fault)
            return self.job(rest, number, foreign)
        if config.resume is not None:
            raise InputError("A sweep's jobs cannot set resume. Use init_from, or continue a sweep with resume=SWEEP.")
        if config.run_dir is not None and Path(config.run_dir).resolve() != self.folder.resolve():
            raise InputError(
                "Leave run_dir out of a sweep. Name its folders with hydra.sweep.dir and hydra.sweep.subdir."
            )
        self._warnings.update(dict.fromkeys(check(config)))
        idle = set(typing_warnings(config, overrides))
        self._idle = idle if self._idle is None else self._idle & idle
        return Job(folder=subdir, overrides=list(texts), config=config.to_dict(), hydra=self._section(hydra))

    def corners(self) -> list[Job]:
        """Jobs that try each choice and each end of a search's axes, so that a bad one is refused before any trial."""
        axes = self.axes()
        first = [axis.at(axis.extremes[0]) for axis in axes]
        others = (
            [*first[:i], axis.at(value), *first[i + 1 :]] for i, axis in enumerate(axes) for value in axis.extremes[1:]
        )
        trying = Plan(self.library, self.manifest.model_copy(update={"hydra": [], "jobs": []}), self.folder)
        jobs = trying.jobs([first, *others])
        self._warnings.update(dict.fromkeys(trying.warnings))
        _check_objective(config := validate(jobs[0].config or {}))
        if config.objective.startswith("estimate") and any(axis.varies and axis.key == "agent.gamma" for axis in axes):
            raise InputError("An estimate is a return at agent.gamma, so a search would only find the largest. Fix it.")
        return [job.model_copy(update={"hydra": self._section(trying.manifest.hydra[0])}) for job in jobs]

    def axes(self) -> list[Axis]:
        axes = [read_axis(text, self.library) for text in self.manifest.overrides]
        for index, axis in enumerate(axes):
            for later in axes[index + 1 :]:
                if later.key == axis.key and (axis.varies or later.varies):
                    raise InputError(f"{axis.text} and {later.text} set the same key. Give its values in one list.")
        return axes

    def _section(self, hydra: dict[str, Any]) -> int:
        """Without what is particular to one job, which it is given back when it starts."""
        section = {key: hydra[key] for key in _FOR_A_JOB}
        section["job"] = {
            key: value for key, value in hydra["job"].items() if key not in ("num", "id", "override_dirname")
        }
        section["runtime"] = {"choices": hydra["runtime"]["choices"]}
        index = self._sections.setdefault(json.dumps(section), len(self._sections))
        if index == len(self.manifest.hydra):
            self.manifest.hydra.append(section)
        return index


def first_selection(library: Library, texts: Sequence[str]) -> Selection:
    """The first job's, which has the settings of the whole sweep. Its `arguments` are the sweep's, for Hydra."""
    typed = [read_axis(unwrapped(text), library) for text in texts]
    for axis in typed:
        if axis.varies and is_hydras(axis.key):
            raise InputError(f"{axis.text}: Hydra's own keys cannot be swept. Give one value.")
        if axis.varies and axis.key == "suite":
            raise InputError(f"{axis.text}: each suite has its own tasks. Start one sweep for each.")
    selection = select(library, parse(axis.at(axis.extremes[0]) for axis in typed))
    for axis in (axis for axis in typed if axis.varies):
        at = next(i for i, text in enumerate(selection.arguments) if split(text)[1] == axis.key)
        prefix = split(selection.arguments[at])[0]
        each = (split(spelled(override, ""))[2] for override in parse(map(axis.at, axis.choices)))
        as_typed = axis.key not in TEXT_KEYS
        selection.arguments[at] = f"{prefix}{axis.key}={split(axis.text)[2] if as_typed else ','.join(each)}"
    return selection


def new_sweep(library: Library, texts: Sequence[str], first: Selection) -> Plan:
    """A plan with no jobs yet. Another author's launcher or sweeper is recorded as `basic`, for a resume."""
    texts, data = [unwrapped(text) for text in texts], first.data
    own = [text for text in texts if is_sweep_setting(split(text)[1])]
    typed = [text for text in texts if text not in own and split(text)[1] not in ("hydra.mode", "hydra.run.dir")]
    hydra = data["hydra"]
    if not all(isinstance(hydra[key], dict) for key in ("launcher", "sweeper")):
        raise InputError("hydra.launcher and hydra.sweeper hold keys. Choose as in hydra/launcher=joblib.")
    with naming_files(first, []):
        launcher, sweeper = (
            resolve_key(data, f"hydra.{key}") if settings.is_ours(hydra[key]) else {"name": "basic"}
            for key in ("launcher", "sweeper")
        )
        keys = {split(text)[1] for text in texts}
        asked = [key for key in ("run_dir", "hydra.run.dir") if key in keys and "hydra.sweep.dir" not in keys]
        folder = resolve_key(data, asked[0] if asked else "run_dir" if data.get("run_dir") else "hydra.sweep.dir")
    read = settings.read_sweeper(sweeper)
    from_params = [f"{key}={_as_axis(value)}" for key, value in read.params.items() if key.lstrip("+") not in keys]
    manifest = Manifest(
        overrides=[*from_params, *typed],
        settings=own,
        config_dirs=[str(each.resolve()) for each in library.files.config_dirs],
        config_file=str(library.files.primary.resolve()) if library.files.primary else None,
        launcher=settings.read_launcher(launcher).model_dump(exclude_none=True),
        sweeper=read.model_dump(exclude={"params"}),
    )
    return Plan(library, manifest, Path(str(folder)).expanduser())


def _as_axis(value: Any) -> str:
    return "null" if value is None else str(value)


def _subfolder(name: object) -> str:
    path = Path(os.path.normpath(str(name)))
    if path.is_absolute() or not path.parts or path.parts[0] in ("..", *_RESERVED):
        raise InputError(f"hydra.sweep.subdir comes to '{name}', which cannot be a job's folder inside the sweep's.")
    return path.as_posix()


def _check_objective(config: Config) -> None:
    name = config.objective
    if name not in OBJECTIVES:
        hint = did_you_mean(name, OBJECTIVES) or f" Choose from {', '.join(OBJECTIVES)}."
        raise InputError(f"objective={name} is not a number in a run's summary.{hint}")
    if name.startswith("estimate") and not (config.data.path and config.data.holdout):
        raise InputError(f"objective={name} needs held-out data. Give data.path, and data.holdout above 0.")
    if "eval_" in name and not config.eval.episodes:
        raise InputError(f"objective={name} needs an evaluation. Raise eval.episodes, or set objective=recent_return.")

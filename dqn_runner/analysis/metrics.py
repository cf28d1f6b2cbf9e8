"""The quantity that a report compares, and each run's score in it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from dqn_runner.analysis.logs import logged_names, read_series
from dqn_runner.analysis.runs import Run
from dqn_runner.errors import InputError, did_you_mean, printable

EVALUATION = "eval_return_mean"
TRAINING = "episode_return"
ESTIMATE = "estimate"

AUC, STEPS_TO = "auc", "steps_to:"

_RETURNS = {AUC, EVALUATION, TRAINING, "best_eval_return_mean"}
_TIMINGS = {"steps_per_second", "train_seconds"}
_COSTS = {"train_seconds", "loss"}
_TAIL = 0.1


@dataclass(frozen=True)
class Metric:
    name: str
    in_summary: bool
    """False: it is only in `metrics.jsonl`."""
    minimize: bool
    goal: float | None = None
    """Of `steps_to`."""

    @property
    def is_return(self) -> bool:
        return self.name in _RETURNS

    @property
    def counts_misses(self) -> bool:
        """Whether a finished run that has no value did badly."""
        return self.goal is not None or self.name.startswith(ESTIMATE)

    @property
    def is_timing(self) -> bool:
        return self.name in _TIMINGS

    @property
    def description(self) -> str:
        if self.name == AUC:
            return "the mean over each run's evaluation curve"
        if self.goal is not None:
            return f"the first step whose evaluation reaches {self.goal:g}, lower is better"
        when = "at the end of each run" if self.in_summary else f"over the last {_TAIL:.0%} of each run"
        return f"{printable(self.name)} {when}{', lower is better' if self.minimize else ''}"

    def score(self, run: Run) -> float | None:
        """None unless the run finished with a finite value."""
        if not run.finished:
            return None
        return finite(run.summary.get(self.name)) if self.in_summary else self.latest(run)

    def latest(self, run: Run) -> float | None:
        """How the run stands by its log: the newest value of a summary field, else the mean of the log's tail."""
        of_curve = self.name == AUC or self.goal is not None
        steps, values = read_series(run.folder, EVALUATION if of_curve else self.name)
        if not len(steps):
            return None
        if of_curve:
            return finite(values.mean() if self.goal is None else next(iter(steps[values >= self.goal]), None))
        return finite(values[-1] if self.in_summary else np.mean(values[steps >= (1 - _TAIL) * steps[-1]]))


def find_metric(name: str | None, runs: Sequence[Run], *, minimize: bool = False) -> Metric:
    """By default it is the evaluation's return or, if no run has a simulator, the estimate."""
    name = name or (ESTIMATE if all(run.config["env"]["id"] == "logs" for run in runs) else EVALUATION)
    if name == AUC or name.startswith(STEPS_TO):
        return _of_the_curve(name, runs, minimize)
    fields = {key for run in runs for key, value in run.summary.items() if isinstance(value, int | float | None)}
    fields = (fields - {"format_version", "error"}) | {EVALUATION}
    fields |= {ESTIMATE} if any(run.is_offline for run in runs) else set()
    if name not in fields and not any(len(read_series(run.folder, name).steps) for run in runs):
        known = sorted(map(printable, fields | logged_names(runs[0].folder)))
        raise InputError(
            f"--metric {printable(name)}: no run has a number by that name.{did_you_mean(name, known)} "
            f"Choose from: {', '.join(known)}."
        )
    return Metric(name, in_summary=name in fields, minimize=minimize or name in _COSTS)


def _of_the_curve(name: str, runs: Sequence[Run], minimize: bool) -> Metric:
    if not any(len(read_series(run.folder, EVALUATION).steps) for run in runs):
        raise InputError(f"--metric {printable(name)} reads periodic evaluations, and no run has one. Set eval.every.")
    if name == AUC:
        return Metric(name, False, minimize)
    with suppress(ValueError):
        if math.isfinite(goal := float(name.removeprefix(STEPS_TO))):
            return Metric(name, False, True, goal)
    raise InputError(f"--metric {printable(name)} needs a score to reach, as in steps_to:475.")


def finite(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and math.isfinite(value) else None

"""Learning curves: the runs of one setting, brought to common steps and averaged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dqn_runner.analysis.logs import Series, read_series
from dqn_runner.analysis.metrics import EVALUATION, TRAINING, Metric
from dqn_runner.analysis.samples import Sample
from dqn_runner.analysis.settings import Setting

_POINTS = 100


class Curve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    """The standard error of the mean; NaN where there is one run."""
    complete: np.ndarray
    """Where every run has a value."""


def task_curves(samples: Sequence[Sample], metric: Metric) -> tuple[str, dict[Setting, Curve]]:
    """A quantity's name and its curves: the metric if its log makes a line, else the evaluation or training return."""
    for name in dict.fromkeys([metric.name, EVALUATION, TRAINING]):
        logs = {s.setting: [read_series(run.folder, name) for run in s.runs if not run.failed] for s in samples}
        logs = {setting: [log for log in runs if len(log.steps)] for setting, runs in logs.items()}
        if any(log.steps[-1] > log.steps[0] for runs in logs.values() for log in runs):
            return name, {setting: average(runs) for setting, runs in logs.items() if runs}
    return metric.name, {}


def average(logs: Sequence[Series]) -> Curve:
    """No run is extended beyond its log. Dense logs are first averaged within `_POINTS` bins."""
    steps = np.unique(np.concatenate([log.steps[: _POINTS + 1] for log in logs] + [log.steps[-1:] for log in logs]))
    width = 0.0
    if len(steps) > _POINTS:
        width = steps[-1] / _POINTS
        steps = (np.arange(_POINTS) + 0.5) * width
    values = np.ma.masked_invalid([_resample(log, steps, width) for log in logs])
    counts = values.count(axis=0)
    error = values.std(axis=0, ddof=1) / np.sqrt(np.maximum(counts, 1))
    seen = counts > 0
    return Curve(steps[seen], values.mean(axis=0).data[seen], error.filled(np.nan)[seen], counts[seen] == len(logs))


def _resample(log: Series, steps: np.ndarray, width: float) -> np.ndarray:
    """The log's values at `steps`, which are the middles of bins if these have a `width`."""
    bins = np.searchsorted(steps + width / 2, log.steps).clip(max=len(steps) - 1)
    counts = np.bincount(bins)
    filled = np.flatnonzero(counts)
    means = np.bincount(bins, log.values)[filled] / counts[filled]
    return np.interp(steps, steps[filled], means, left=np.nan, right=np.nan)

"""Learning curves: the runs of one setting, brought to common steps and averaged."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from dqn_runner.analysis.logs import Series, read_series
from dqn_runner.analysis.metrics import EVALUATION, TRAINING, Metric, finite
from dqn_runner.analysis.ranking import Ranking
from dqn_runner.analysis.runs import Run
from dqn_runner.analysis.settings import Setting
from dqn_runner.analysis.statistics import iqm_of_curves

_POINTS = 100


class Curve(NamedTuple):
    steps: np.ndarray
    mean: np.ndarray
    error: np.ndarray
    """The standard error of the mean; NaN where there is one run."""
    complete: np.ndarray
    """Where every run has a value."""
    runs: np.ndarray
    values: np.ndarray
    """Of `(runs, points)`, with NaN where a run has none."""

    @property
    def iqm(self) -> np.ndarray:
        return iqm_of_curves(self.values)


class TaskCurves:
    """One quantity on one task: the metric if its log makes a line, else the evaluation or the training return."""

    def __init__(self, task: Ranking, metric: Metric) -> None:
        self.title, self.name = task.title, metric.name
        offline = [run.is_offline for row in task.rows for run in row.samples[0].runs]
        self.clock = "Updates" if offline and all(offline) else "Environment steps"
        self.logs: dict[Setting, dict[Run, Series]] = {}
        self.by_steps, self.by_seconds = cache(self._by_steps), cache(self._by_seconds)
        for name in dict.fromkeys([metric.name, EVALUATION, TRAINING]):
            logs = {
                row.setting: {
                    run: log
                    for run in row.samples[0].runs
                    if not run.failed and len((log := read_series(run.folder, name)).steps)
                }
                for row in task.rows
            }
            if any(log.steps[-1] > log.steps[0] for runs in logs.values() for log in runs.values()):
                self.name, self.logs = name, {setting: runs for setting, runs in logs.items() if runs}
                break

    def _by_steps(self, setting: Setting) -> Curve:
        return average(list(self.logs[setting].values()))

    def _by_seconds(self, setting: Setting) -> Curve:
        """The same points, each at the mean time that the runs took to reach its step."""
        curve = self.by_steps(setting)
        seconds = [np.interp(curve.steps, *read_clock(run), right=np.nan) for run in self.logs[setting]]
        return curve._replace(steps=np.ma.masked_invalid(seconds).mean(axis=0).filled(np.nan))


def read_clock(run: Run) -> Series:
    """Seconds of training by step. Where the run logged none, as version 1 did not, its pace is taken as even."""
    logged = read_series(run.folder, "train_seconds", "timing.jsonl")
    step, seconds = (finite(run.summary.get(key)) or 0 for key in ("steps", "train_seconds"))
    end = int(seconds > 0 and step > logged.steps.max(initial=0))
    return Series(np.r_[0, logged.steps, [step] * end], np.r_[0, logged.values, [seconds] * end])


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
    columns = steps, values.mean(axis=0).data, error.filled(np.nan), counts == len(logs), counts, values.filled(np.nan)
    return Curve(*(column[..., seen] for column in columns))


def _resample(log: Series, steps: np.ndarray, width: float) -> np.ndarray:
    """The log's values at `steps`, which are the middles of bins if these have a `width`."""
    bins = np.searchsorted(steps + width / 2, log.steps).clip(max=len(steps) - 1)
    counts = np.bincount(bins)
    filled = np.flatnonzero(counts)
    means = np.bincount(bins, log.values)[filled] / counts[filled]
    return np.interp(steps, steps[filled], means, left=np.nan, right=np.nan)

"""Ranking the settings on one task, or on several pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import isfinite
from typing import NamedTuple

from dqn_runner.analysis import statistics
from dqn_runner.analysis.metrics import Metric, finite
from dqn_runner.analysis.samples import Sample
from dqn_runner.analysis.settings import Setting

Scale = tuple[float, float]
"""The scores that normalise to 0 and to 1."""


class Verdict(StrEnum):
    BEST = "best"
    WORSE = "worse"
    UNCLEAR = "unclear"
    TOO_FEW = "too few seeds"


class Aggregate(NamedTuple):
    value: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Row:
    """One setting's figures. Those that its seeds cannot give are None."""

    samples: Sequence[Sample]
    """One for each task."""
    scores: statistics.Scores
    mean: float | None = None
    std: float | None = None
    iqm: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    human_normalized: float | None = None
    latest: float | None = None
    """Where the unfinished runs stand, on average."""
    p_best_beats: float | None = None
    p_value: float | None = None
    verdict: Verdict | None = None
    aggregates: dict[str, Aggregate] = field(default_factory=dict)
    """In a pool."""

    @property
    def setting(self) -> Setting:
        return self.samples[0].setting

    @property
    def seeds(self) -> int:
        return min(map(len, self.scores))

    @property
    def failed(self) -> int:
        return sum(len(sample.failed) for sample in self.samples)

    @property
    def missed(self) -> int:
        """The runs that finished with no score."""
        return sum(run.finished and run.seed not in sample.by_seed for sample in self.samples for run in sample.runs)

    @property
    def unfinished(self) -> int:
        return sum(len(sample.unfinished) for sample in self.samples)


@dataclass(frozen=True)
class Ranking:
    title: str
    rows: list[Row]
    """Best first."""
    normalization: str | None = None
    """`human` or `min-max` where tasks are pooled."""


def rank_task(samples: Sequence[Sample], metric: Metric, human: Scale | None) -> Ranking:
    rows = []
    for sample in samples:
        row = _describe([sample], [sample.scores])
        if human and row.iqm is not None:
            row = replace(row, human_normalized=(row.iqm - human[0]) / (human[1] - human[0]))
        if latest := [value for run in sample.unfinished if (value := metric.latest(run)) is not None]:
            row = replace(row, latest=finite(sum(latest) / len(latest)))
        rows.append(row)
    return Ranking(samples[0].task, _rank(rows, metric))


def rank_pool(settings: Sequence[Sequence[Sample]], scales: dict[str, Scale], metric: Metric) -> list[Row]:
    """Rank settings that each have a scored sample on the same tasks, in the same order."""
    rows = []
    for samples in settings:
        bounds = [scales[sample.task] for sample in samples]
        scores = [(sample.scores - low) / (high - low) for sample, (low, high) in zip(samples, bounds, strict=True)]
        found = statistics.aggregates(scores).items()
        aggregates = {
            name: Aggregate(x, *map(finite, span or (None, None))) for name, (x, span) in found if isfinite(x)
        }
        rows.append(replace(_describe(samples, scores), aggregates=aggregates))
    return _rank(rows, metric)


def _describe(samples: Sequence[Sample], scores: statistics.Scores) -> Row:
    if not min(map(len, scores)):
        return Row(samples, scores)
    low, high = statistics.iqm_interval(scores) or (None, None)
    figures = statistics.mean(scores), statistics.deviation(scores), statistics.iqm(scores), low, high
    mean, std, iqm, low, high = map(finite, figures)
    return Row(samples, scores, mean=mean, std=std, iqm=iqm, ci_low=low, ci_high=high)


def _rank(rows: list[Row], metric: Metric) -> list[Row]:
    sign = 1 if metric.minimize else -1

    def place(row: Row) -> list[tuple[bool, float]]:
        """A setting must not gain from runs that never reached the goal, or that the logs cannot vouch for."""
        missed = row.missed / (row.missed + sum(map(len, row.scores)) or 1) if metric.counts_misses else 0
        return [(False, missed), *((value is None, sign * (value or 0)) for value in (row.iqm, row.mean, row.latest))]

    best, *others = sorted(rows, key=place)
    if not any(row.seeds for row in others):
        return [best, *others]
    return [replace(best, verdict=Verdict.BEST), *(_compare(best, row, metric) if row.seeds else row for row in others)]


def _compare(best: Row, row: Row, metric: Metric) -> Row:
    pair = (row.scores, best.scores) if metric.minimize else (best.scores, row.scores)
    chance = statistics.probability_higher(*pair)
    if metric.counts_misses and (best.missed or row.missed):
        return row
    if not statistics.enough_seeds(*pair):
        return replace(row, p_best_beats=chance, verdict=Verdict.TOO_FEW)
    p_value = statistics.rank_test(*pair)
    verdict = Verdict.WORSE if p_value < statistics.ALPHA and chance > 0.5 else Verdict.UNCLEAR
    return replace(row, p_best_beats=chance, p_value=p_value, verdict=verdict)

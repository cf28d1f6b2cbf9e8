"""Aggregates over seeds and tasks, after Agarwal et al. (2021).

`Scores` holds one array for each task, with one score for each seed. Tasks count equally, whatever their seed counts.
"""

import math
from collections.abc import Sequence

import numpy as np

Scores = Sequence[np.ndarray]

ALPHA = 0.05
"""Intervals cover 1 - ALPHA, and a difference counts below this p-value."""

_RESAMPLES = 10_000
_VALUES_AT_ONCE = 1_000_000


def mean(scores: Scores) -> float:
    return float(np.mean([task.mean() for task in scores]))


def deviation(scores: Scores) -> float | None:
    """The sample standard deviation across seeds; with several tasks, the root mean square of theirs."""
    if min(map(len, scores)) < 2:
        return None
    return math.sqrt(np.mean([task.var(ddof=1) for task in scores]))


def iqm(scores: Scores) -> float:
    """The interquartile mean: of n scores, the mean without the n // 4 lowest and the n // 4 highest."""
    return float(_iqm_of_rows([task[None] for task in scores])[0])


def iqm_interval(scores: Scores) -> tuple[float, float] | None:
    """The percentile bootstrap interval, drawing seeds within each task. The same scores give the same interval."""
    if min(map(len, scores)) < 2:
        return None
    rng = np.random.default_rng(0)
    tasks = [np.sort(task) for task in scores]
    batches = math.ceil(_RESAMPLES * sum(map(len, tasks)) / _VALUES_AT_ONCE)
    rows = math.ceil(_RESAMPLES / batches)
    estimates = [_iqm_of_rows([rng.choice(task, (rows, len(task))) for task in tasks]) for _ in range(batches)]
    low, high = np.quantile(np.concatenate(estimates), [ALPHA / 2, 1 - ALPHA / 2])
    return float(low), float(high)


def _iqm_of_rows(tasks: list[np.ndarray]) -> np.ndarray:
    values = np.concatenate(tasks, axis=1)
    seeds = np.array([task.shape[1] for task in tasks])
    total = values.shape[1]
    cut = total // 4
    if (seeds == seeds[0]).all():
        return np.sort(values, axis=1)[:, cut : total - cut].mean(axis=1)
    # Lay the sorted scores along [0, total], each as wide as its weight, and average what lies between the cuts.
    order = np.argsort(values, axis=1)
    widths = np.repeat(total / len(tasks) / seeds, seeds)[order]
    kept = np.diff(widths.cumsum(axis=1).clip(cut, total - cut), axis=1, prepend=cut)
    return (np.take_along_axis(values, order, axis=1) * kept).sum(axis=1) / (total - 2 * cut)


def probability_higher(first: Scores, second: Scores) -> float:
    """The chance that a run of `first` outscores a run of `second` on a random task. A tie counts half."""
    return float(np.mean([(np.sign(a[:, None] - b).mean() + 1) / 2 for a, b in zip(first, second, strict=True)]))


def rank_test(first: Scores, second: Scores) -> float:
    """The two-sided p-value of `probability_higher` against one half.

    This is the Mann-Whitney test within tasks, by the normal approximation with tie and continuity corrections.
    """
    variance, half_step = 0.0, math.inf
    for a, b in zip(first, second, strict=True):
        pairs, total = len(a) * len(b), len(a) + len(b)
        ties = np.unique(np.concatenate([a, b]), return_counts=True)[1]
        variance += (total + 1 - (ties**3 - ties).sum() / (total * (total - 1))) / (12 * pairs)
        half_step = min(half_step, 0.5 / pairs)
    excess = len(first) * abs(probability_higher(first, second) - 0.5) - half_step
    return math.erfc(excess / math.sqrt(2 * variance)) if excess > 0 else 1.0


def enough_seeds(first: Scores, second: Scores) -> bool:
    """Could any outcome with this many seeds be told from chance? Three against three on one task cannot."""
    orders = math.prod(math.comb(len(a) + len(b), len(a)) for a, b in zip(first, second, strict=True))
    return orders > 2 / ALPHA and min(map(len, [*first, *second])) >= 2


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """The performance profile: the share of runs that score above each threshold."""
    return np.mean([(task[:, None] > thresholds).mean(axis=0) for task in scores], axis=0)

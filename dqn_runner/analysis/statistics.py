"""Aggregates over seeds and tasks, after Agarwal et al. (2021).

`Scores` holds one array for each task, with one score for each seed. Tasks count equally, whatever their seed counts.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

Scores = Sequence[np.ndarray]
Rule = Callable[[list[np.ndarray]], np.ndarray]  # an estimate from each row of the tasks' `(rows, seeds)` scores

ALPHA = 0.05
"""Intervals cover 1 - ALPHA, and a difference counts below this p-value."""

_RESAMPLES, _CURVE_RESAMPLES = 10_000, 200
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
    return _intervals(scores, [_iqm_of_rows])[0]


def aggregates(scores: Scores) -> dict[str, tuple[float, tuple[float, float] | None]]:
    """Each with its interval. The median is over the tasks' means, and the optimality gap the mean shortfall from 1."""
    rules: dict[str, Rule] = {
        "median": lambda tasks: np.median([task.mean(axis=1) for task in tasks], axis=0),
        "iqm": _iqm_of_rows,
        "mean": lambda tasks: np.mean([task.mean(axis=1) for task in tasks], axis=0),
        "optimality_gap": lambda tasks: 1 - np.mean([task.clip(max=1).mean(axis=1) for task in tasks], axis=0),
    }
    values = (float(rule([task[None] for task in scores])[0]) for rule in rules.values())
    return dict(zip(rules, zip(values, _intervals(scores, list(rules.values())), strict=True), strict=True))


def _intervals(scores: Scores, rules: Sequence[Rule]) -> list[tuple[float, float] | None]:
    """The percentile bootstrap, drawing seeds within each task. The same scores give the same intervals."""
    if min(map(len, scores)) < 2:
        return [None] * len(rules)
    rng = np.random.default_rng(0)
    tasks = [np.sort(task) for task in scores]
    batches = math.ceil(_RESAMPLES * sum(map(len, tasks)) / _VALUES_AT_ONCE)
    rows = math.ceil(_RESAMPLES / batches)
    draws = ([rng.choice(task, (rows, len(task))) for task in tasks] for _ in range(batches))
    estimates = np.concatenate([[rule(draw) for rule in rules] for draw in draws], axis=1)
    return [(low, high) for low, high in np.quantile(estimates, [ALPHA / 2, 1 - ALPHA / 2], axis=1).T.tolist()]


def iqm_of_curves(values: np.ndarray) -> np.ndarray:
    """Of `(…, runs, points)`, over the runs that are not NaN at each point."""
    ordered, counts = np.sort(values, axis=-2), np.isfinite(values).sum(axis=-2, keepdims=True)
    ranks = np.arange(values.shape[-2])[:, None]
    middle = (ranks >= counts // 4) & (ranks < counts - counts // 4)
    return np.where(middle, ordered, 0).sum(axis=-2) / np.where(middle.any(axis=-2), middle.sum(axis=-2), np.nan)


def curve_interval(values: np.ndarray) -> np.ndarray:
    """The lower and the upper bound of `iqm_of_curves`, from resamples of whole runs. One run has none."""
    draws = np.random.default_rng(0).integers(len(values), size=(_CURVE_RESAMPLES, len(values)))
    estimates = np.sort(iqm_of_curves(values[draws]), axis=0)
    places = np.outer([ALPHA / 2, 1 - ALPHA / 2], np.isfinite(estimates).sum(axis=0)).astype(int)
    return np.where(np.isfinite(values).sum(axis=0) > 1, np.take_along_axis(estimates, places, axis=0), np.nan)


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

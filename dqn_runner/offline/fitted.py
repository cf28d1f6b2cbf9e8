"""Fitted Q evaluation of a greedy policy, in closed form, with the error of the fit.

Only Q(s, π(s)) is needed, so it is fitted on the steps where the logs did what the policy would. The model is linear: a
level for each *cell* of similar states, and slopes on a few features. Its fixed point is then one linear solve (LSTD;
Bradtke and Barto, 1996). The estimate is also a weighted sum of those steps' rewards, and the weights give its error.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

MOST_CELLS, FEWEST_STEPS, FEWEST_FOLLOWED = 300, 30, 6  # the last two are in a cell, the last on average
STEPS_PER_SLOPE = 40
RIDGE = 0.5  # in steps: how strongly a cell or a slope is drawn to 0
CHUNK = 8192


class Steps(NamedTuple):
    """Rows of logs. A step's successor is the next row."""

    features: np.ndarray  # the most telling first
    choices: np.ndarray  # the policy's
    owners: np.ndarray  # episodes
    clock: np.ndarray  # a period of the episode, if that matters; else 0
    rewards: np.ndarray
    discounts: np.ndarray
    logged: np.ndarray  # flags the steps to fit on, whatever their action
    followed: np.ndarray  # flags all steps that took the policy's action, those that it was trained on too
    untried: np.ndarray  # flags the rows in whose like no step took it
    starts: np.ndarray  # rows


class Fit(NamedTuple):
    value: float
    margin: float  # half the 95% interval
    values: np.ndarray  # of each row
    unlogged: float  # the discounted chance that the policy comes to an `untried` row
    unfitted: float  # the same, for a cell that has no step to fit on
    effective_steps: float


def fit(steps: Steps) -> Fit:
    rows, logged = np.flatnonzero(steps.logged & steps.followed), int(steps.logged.sum())
    least = max(FEWEST_STEPS, FEWEST_FOLLOWED * logged / len(rows), logged / MOST_CELLS)
    cells = partition(steps.features, steps.choices, steps.logged, least)
    slopes = steps.features[:, : len(rows) // STEPS_PER_SLOPE]
    slopes = np.tanh(slopes / (3 * slopes.std(axis=0)))  # an outlier must not be extrapolated to
    count, periods = cells.max() + 1, steps.clock.max() + 1
    size = count + periods + slopes.shape[1]

    def chunks(*indices: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
        return zip(*(np.array_split(each, len(each) // CHUNK + 1) for each in indices), strict=True)

    def design(at: np.ndarray) -> np.ndarray:
        x = np.zeros((len(at), size))
        x[np.arange(len(at)), cells[at]] = x[np.arange(len(at)), count + steps.clock[at]] = 1
        x[:, count + periods :] = slopes[at]
        return x

    def applied(weights: np.ndarray) -> np.ndarray:
        return weights[cells] + weights[count + steps.clock] + slopes @ weights[count + periods :]

    ridge = np.full(size, RIDGE)
    ridge[count : count + periods + 1] = 1e-6  # the overall level is free, and so is the first slope
    system, paid = np.diag(ridge), np.zeros(size)
    for at, following in chunks(rows, rows + 1):
        x = design(at)
        system += x.T @ (x - steps.discounts[at, None] * design(following))
        paid += x.T @ steps.rewards[at]
    start = sum(design(at).sum(axis=0) for (at,) in chunks(steps.starts)) / len(steps.starts)
    values, dual = applied(np.linalg.solve(system, paid)), np.linalg.solve(system.T, start)
    value, weights = values[steps.starts].mean(), applied(dual)[rows]

    errors = steps.rewards[rows] + steps.discounts[rows] * values[rows + 1] - values[rows]
    by_episode = np.bincount(steps.owners[rows], weights * errors, steps.owners[-1] + 1)
    by_episode[steps.owners[steps.starts]] += (values[steps.starts] - value) / len(steps.starts)
    # A fit absorbs part of each error, and all of it in a cell of one step. The usual size stands in for that part.
    fitted = np.bincount(cells[rows], minlength=count)
    absorbed = (1 / fitted[cells[rows]] + (size - count) / len(rows)).clip(max=1)
    noise = np.square(errors).sum() / max(len(rows) - absorbed.sum(), 1)
    # A rare reward may not have come up among these steps at all.
    span = np.ptp(steps.rewards[steps.logged | steps.followed])
    rare = 1.5 * span * np.square(weights).sum() / abs(weights).sum()
    variance = np.square(by_episode).sum() + noise * (absorbed @ weights**2 + ridge @ dual**2) + rare**2

    def entering(flags: np.ndarray) -> float:
        return abs(flags[steps.starts].mean() + (weights * steps.discounts[rows]) @ flags[rows + 1])

    unlogged, unfitted = entering(steps.untried), entering(fitted[cells] == 0)
    effective = abs(weights).sum() ** 2 / np.square(weights).sum()
    return Fit(float(value), float(2 * variance**0.5 + unlogged * span), values, unlogged, unfitted, effective)


def partition(features: np.ndarray, groups: np.ndarray, counted: np.ndarray, least: float) -> np.ndarray:
    """Each row's cell. A group is cut in two for as long as both parts keep `least` of the `counted` rows.

    Equal rows stay together, so where states repeat often enough the cells are those states.
    """
    order = np.argsort(groups, kind="stable")
    waiting, cells, count = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1), np.zeros(len(groups), int), 0
    resolution = 1e-4 * features.std(axis=0).max(initial=0)
    while waiting:
        rows = waiting.pop()
        lower = _cut(features[rows], counted[rows], least, resolution) if counted[rows].sum() >= 2 * least else None
        if lower is None:
            cells[rows], count = count, count + 1
        else:
            waiting += [rows[lower], rows[~lower]]
    return cells


def _cut(features: np.ndarray, counted: np.ndarray, least: float, resolution: float) -> np.ndarray | None:
    """Across the direction in which they vary most, at the place that leaves the least variance."""
    if not features.size:
        return None
    centred = features - features[counted].mean(axis=0)
    places = centred @ np.linalg.eigh(centred[counted].T @ centred[counted])[1][:, -1]
    ordered = np.sort(places[counted]).astype(float)
    below, above = np.arange(1, len(ordered)), np.arange(len(ordered) - 1, 0, -1)
    possible = (np.diff(ordered) > resolution) & (np.minimum(below, above) >= least)
    best = (possible * ordered.cumsum()[:-1] ** 2 / (below * above)).argmax()
    return places < ordered[best : best + 2].mean() if possible[best] else None

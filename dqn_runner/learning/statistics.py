"""`network.normalize`: fitting the inputs' centres and scales to a sample of what training sees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Observations
from dqn_runner.learning.units import GAP
from dqn_runner.networks.inputs import StandardisedInput
from dqn_runner.networks.network import Network

MOST_WAITING = 256  # observations; taking in each by itself would cost more than a step does
MOST_UNFITTED = 4096  # observations between two fits
MEMORY = 100_000  # observations; older ones fade from the sample
ROWS, NUMBERS = 2048, 2**20  # the most in a sample; it always has 64 rows


def robust_moments(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale: for well-behaved numbers, their mean and deviation. A constant's scale is 0.

    Outliers are first pulled in to the edge of the bulk. The median counts once however often it repeats, so a reading
    that is mostly idle, or mostly a code for "missing", is scaled by what it shows the rest of the time.
    """
    x, columns = np.sort(sample.T), np.arange(sample.shape[1])
    varies = x != x[:, [len(sample) // 2]]
    middle = x[columns, (varies.cumsum(axis=1) > varies.sum(axis=1, keepdims=True) // 2).argmax(axis=1)][:, None]
    x -= middle
    distances = np.sort(abs(x))
    # The bulk ends at the first gap among the distances, once a tenth of the sample lies before it.
    gaps = (distances[:, 1:] >= GAP * distances[:, :-1]) & (distances[:, :-1] > 0)
    zeros = (distances == 0).sum(axis=1)
    gaps &= np.arange(1, len(sample)) - zeros[:, None] >= (len(sample) - zeros[:, None]) / 10
    end = np.c_[gaps, np.ones(len(x), bool)].argmax(axis=1)
    reach = 2 * distances[columns, np.minimum(zeros + (end - zeros) * 9 // 10, end)][:, None]
    mean = (x := x.clip(-reach, reach)).mean(axis=1, keepdims=True)
    return (middle + mean)[:, 0], np.sqrt(np.square(x - mean).sum(axis=1) / varies.sum(axis=1).clip(min=1))


class Sample:
    """A reservoir of one field's observations. Its first two rows are the extremes, so no rare reading is missed."""

    def __init__(self, source: StandardisedInput) -> None:
        self.source, self.waiting = source, list[np.ndarray]()
        self.rows, self.count = np.zeros((0, len(source.mean))), 0
        self.prior = source.moments()  # of saved weights, which count for as many observations as they saw
        self._size = min(max(NUMBERS // len(source.mean), 64), ROWS)

    def take_in(self) -> None:
        new, self.waiting = np.concatenate(self.waiting, dtype=float), []
        both = np.concatenate([self.rows[:2], new])
        room = self._size - max(len(self.rows), 2)
        self.rows = np.concatenate([[both.min(axis=0), both.max(axis=0)], self.rows[2:], new[:room]])
        seen = np.minimum(self.count + np.arange(len(new))[room:] + 1, MEMORY)
        places = 2 + np.random.default_rng(self.count).integers(seen)
        self.rows[places[places < self._size]] = new[room:][places < self._size]
        self.count += len(new)

    def fit(self) -> None:
        count, *prior = self.prior
        share = self.count / (self.count + min(count, MEMORY))
        centre, scale = (old + share * (new - old) for old, new in zip(prior, robust_moments(self.rows), strict=True))
        self.source.set_moments(count + self.count, centre, scale)


class InputStatistics:
    def __init__(self, network: Network) -> None:
        self.samples = {
            each.name: Sample(each) for each in network.encoder.inputs if isinstance(each, StandardisedInput)
        }
        self._waiting = self._count = self._fitted = 0

    def observe(self, obs: Observations) -> None:
        """Early on, when each observation still moves the statistics, they are fitted sooner."""
        for name, sample in self.samples.items():
            sample.waiting.append(newest := obs[name][:, -1].copy())
        self._waiting += len(newest)
        if self._waiting >= min(self._count // 8, MOST_WAITING):
            self._count, self._waiting = self._count + self._waiting, 0
            for sample in self.samples.values():
                sample.take_in()
            if self._count - self._fitted >= min(self._fitted // 16, MOST_UNFITTED):
                self._fitted = self._count
                for sample in self.samples.values():
                    sample.fit()

    def state_dict(self) -> dict[str, Any]:
        samples = {name: [np.array(each.waiting), each.rows.copy(), each.prior] for name, each in self.samples.items()}
        return {"counts": [self._waiting, self._count, self._fitted], "samples": samples}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Call it after the weights are loaded. Version 1 kept no sample, so those are all that is known."""
        self._waiting, self._count, self._fitted = state.get("counts", (0, 0, 0))
        for name, each in self.samples.items():
            fresh = list[np.ndarray](), each.rows, each.source.moments()
            waiting, rows, each.prior = state["samples"][name] if "samples" in state else fresh
            each.waiting, each.rows, each.count = list(waiting), np.array(rows), self._count

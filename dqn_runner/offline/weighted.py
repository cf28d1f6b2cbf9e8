"""Importance sampling: each step counts as much as the policy is likelier than the logs to have come so far."""

import numpy as np

RESAMPLES = 200


class Weighted:
    """Per-decision weights, each divided by their sum at that age. An episode that has ended keeps its last."""

    def __init__(self, ratios: np.ndarray, lengths: np.ndarray, gamma: float) -> None:
        """`ratios` are π(a|s)/b(a|s), for the steps of one episode after another."""
        self._lengths, self._owners = lengths, np.repeat(np.arange(len(lengths)), lengths)
        starts = (lengths.cumsum() - lengths)[self._owners]
        self._ages = np.arange(len(ratios)) - starts

        def so_far(values: np.ndarray) -> np.ndarray:
            return (sums := values.cumsum()) - (sums - values)[starts]

        logs = so_far(np.log(np.where(ratios > 0, ratios, 1)))
        self._weights = np.exp(logs.clip(max=300)) * (so_far(1 * (ratios == 0)) == 0)
        self._last = np.where(lengths > 0, self._weights[lengths.cumsum() - 1], 1)
        self._discounts = gamma ** np.arange(lengths.max() + 1)

    @property
    def effective_sample_size(self) -> float:
        return float(self._last.sum() ** 2 / np.square(self._last).sum()) if self._last.any() else 0.0

    def mean(self, first: np.ndarray, terms: np.ndarray, counts: np.ndarray | None = None) -> float:
        """Of each episode's `first`, plus its steps' discounted and weighted `terms`. It counts `counts` times."""
        counts, size = np.ones(len(first)) if counts is None else counts, len(self._discounts)
        weights = self._weights * counts[self._owners]
        totals = np.bincount(self._ages, weights, size) + np.bincount(self._lengths, self._last * counts, size).cumsum()
        by_age = np.bincount(self._ages, weights * terms, size) / np.where(totals > 0, totals, 1)
        return float(first @ counts / counts.sum() + self._discounts @ by_age)

    def margin(self, first: np.ndarray, terms: np.ndarray) -> float:
        """Half the 95% interval, from resampled episodes."""
        rng, count = np.random.default_rng(0), len(first)
        draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
        return 2 * float(np.std([self.mean(first, terms, counts) for counts in draws]))

"""The arithmetic of merging: θ ← θ + Σ f·Δ."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np


def merge(
    current: np.ndarray, pulled: np.ndarray, trained: Sequence[np.ndarray], shares: Sequence[float]
) -> np.ndarray:
    """Add a share of each change from `pulled` to `trained`. No argument is written to."""
    if pulled is current and list(shares) == [1]:
        return trained[0]  # θ + (θ' − θ) is not θ' in float32
    merged, change = current.copy(), np.empty_like(current)
    with np.errstate(invalid="ignore", over="ignore"):  # the supervisor reports weights that diverged
        for weights, share in zip(trained, shares, strict=True):
            np.subtract(weights, pulled, out=change)
            change *= share
            merged += change
    return merged


def equal_shares(count: int) -> list[float]:
    return [1 / count] * count


def reward_shares(returns: Sequence[Sequence[float]]) -> list[float]:
    """f ∝ R − R_min + c, where R is the mean of a worker's recent returns. Equal on a tie, or if one has none yet.

    c is the spread of R over the number of workers, so neither the sign nor the scale of the rewards matters.
    """
    means = [fmean(recent) for recent in returns if recent]
    if len(means) < len(returns) or min(means) == max(means):
        return equal_shares(len(returns))
    lowest, spread = min(means), max(means) - min(means)
    scores = [(mean - lowest) / spread + 1 / len(means) for mean in means]
    return [score / sum(scores) for score in scores]

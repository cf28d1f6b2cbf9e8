"""What the replay hands to the learner."""

from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

Array = TypeVar("Array")  # NumPy arrays from the replay, tensors once on the device

EXTRAS, WINDOW, WINDOW_OBS = "extras ", "window ", "later "  # what the names in `Batch.columns` start with
NO_BONUS = "no bonus"  # the column of the returns without it, where there is one


def under(prefix: str, named: Mapping[str, Array] | None) -> dict[str, Array]:
    return {name.removeprefix(prefix): value for name, value in (named or {}).items() if name.startswith(prefix)}


class Sequences(NamedTuple, Generic[Array]):
    """How a recurrent batch's observations line up. No padding is stored or encoded.

    The observations are every sequence's burn-in, one after another, and then every sequence's main part.
    """

    state: Array  # (sequences, state size): the actor's state before the burn-in
    burn_in: Array  # (sequences,) observations in each burn-in
    lengths: Array  # (sequences,) observations in each main part
    now: Array  # (steps,) each step's place among the main parts' observations
    next: Array  # (steps,) the place that it bootstraps from


class Grid(NamedTuple, Generic[Array]):
    """`Sequences`, with every burn-in and every main part padded to the longest there can be."""

    state: Array
    burning: Array  # (sequences, burn-in): which of those observations are real
    now: Array
    next: Array


class Batch(NamedTuple, Generic[Array]):
    """Steps to learn from. Without `sequences`, `obs` has their observations followed by those they bootstrap from."""

    obs: dict[str, Array]
    actions: Array
    returns: Array  # Σ γ^k r
    discounts: Array  # γ^m, or 0 after a true end
    weights: Array
    sequences: Sequences[Array] | Grid[Array] | None = None
    real: Array | None = None  # if it is padded, which steps are not
    columns: dict[str, Array] | None = None  # whatever else the agent reads, with a row for each step

    def select(self: Any, steps: np.ndarray) -> "Batch[np.ndarray]":
        """Some steps of a batch that has no sequences."""
        both = np.concatenate([steps, steps + len(self.actions)])
        obs = {name: array.take(both, axis=0) for name, array in self.obs.items()}
        return self.with_steps(steps)._replace(obs=obs)

    def with_steps(self: Any, steps: np.ndarray) -> "Batch[np.ndarray]":
        """The same observations, and some of the steps."""
        columns = self.columns and {name: array.take(steps, axis=0) for name, array in self.columns.items()}
        return Batch(self.obs, *(array.take(steps) for array in self[1:5]))._replace(columns=columns)

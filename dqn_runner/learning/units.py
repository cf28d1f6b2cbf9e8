"""`network.scale_values`: learning in a unit that suits the rewards, while every value stays in the env's own.

The head's outputs are multiplied by the unit, and a step's weight in the loss is divided by its square. With the
squared error, training is then the same whatever the rewards are measured in.
"""

from collections.abc import Sequence

import numpy as np
import torch

from dqn_runner.networks.heads import LinearHead
from dqn_runner.replay.batch import Batch

STEADY = 3  # a reward that comes at every step adds up to many times itself
OUTGROWN = 100  # a reward this many units large sets a new unit
LIMITS = 1e-12, 1e12  # squares must fit float32


class ValueUnit:
    def __init__(self, heads: Sequence[LinearHead]) -> None:
        """`heads` are the online network's and the target's."""
        self._heads = heads
        self.refresh()

    def refresh(self) -> None:
        """Call it when the weights have been replaced."""
        head = self._heads[0]
        assert head.unit is not None
        self.size, self._is_set = float(head.unit), bool(head.unit_is_set)

    def is_outgrown(self, batch: Batch[np.ndarray]) -> bool:
        largest = OUTGROWN * self.size if self._is_set else 0
        return bool(abs(batch.returns).max() > largest) and self.size < LIMITS[1]

    def fit(self, batch: Batch[np.ndarray]) -> None:
        """The first unit changes every value, as none means anything yet. A later one changes none (as in PopArt)."""
        rewards = batch.returns.astype(float)
        size = max(np.sqrt(np.mean(rewards[rewards != 0] ** 2)), STEADY * abs(rewards.mean()))
        if self._is_set:
            size = max(size, abs(rewards).max() / 10)
        size = float(np.float32(np.clip(size, *LIMITS)))
        with torch.no_grad():
            for head in self._heads:
                assert head.unit is not None
                for parameter in head.parameters() if self._is_set else ():
                    parameter.mul_(float(head.unit) / size)
                head.unit.fill_(size)
                head.unit_is_set.fill_(True)
        self.size, self._is_set = size, True

    def weighted(self, batch: Batch[np.ndarray]) -> Batch[np.ndarray]:
        return Batch(*batch[:4], batch.weights * np.float32(self.size**-2), batch.sequences)

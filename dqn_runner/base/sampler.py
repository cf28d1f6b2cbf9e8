"""What decides which of the replay's steps are learned from."""

from abc import ABC, abstractmethod

import numpy as np

from dqn_runner.base.stateful import Stateful


class Sampler(Stateful, ABC):
    """Subclass it, and name the class in `buffer.sampler._target_`. Rows are integers below `buffer.capacity`."""

    @abstractmethod
    def add(self, rows: np.ndarray) -> None:
        """These can now be sampled."""

    @abstractmethod
    def remove(self, rows: np.ndarray) -> None:
        """These no longer can, as they are about to be overwritten."""

    @abstractmethod
    def sample(self, size: int, step: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """`size` rows, and the weight of each one's loss."""

    def update(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """The size of the errors on rows that were sampled and are still held."""

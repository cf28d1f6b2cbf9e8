"""One gradient step. Kernels and CUDA graphs are back ends of it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn_runner.learning.gradient import Gradient
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.replay.batch import Batch

Outcome = tuple[Any, Any, Any, Mapping[str, Any], Any]
"""An `Update`, and the gradient's norm. A back end may write its next outcome over these."""


class Updater:
    def __init__(self, gradient: Gradient, optimizer: Optimizer, backend: str) -> None:
        self.gradient, self.optimizer, self._backend = gradient, optimizer, backend

    @property
    def backend(self) -> str:
        """What makes the updates, as the summary names it."""
        return self._backend

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Outcome:
        return *self.gradient(batch, step), self.optimizer.step(step)

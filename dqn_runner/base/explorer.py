"""What an exploration rule is."""

from abc import ABC, abstractmethod

import numpy as np

from dqn_runner.base.stateful import Stateful


class Explorer(Stateful, ABC):
    """Subclass it, and name the class in `exploration._target_`. Its constructor gets the keys under `exploration`."""

    strays = True  # an action below the best is not the policy's, so `buffer.cut` ends a return before it

    @abstractmethod
    def act(self, q_values: np.ndarray, mask: np.ndarray | None, step: int, rng: np.random.Generator) -> np.ndarray:
        """An action for each env, from `(envs, actions)` values and a mask of the allowed ones, if there is one."""

    def end_episode(self, length: int) -> None:
        """Called for each training episode that has ended."""

    def metrics(self, step: int) -> dict[str, float]:
        """Numbers to log."""
        return {}

"""The sums of an episode's rewards at each depth of the wrappers."""

from math import isclose
from typing import Any

import gymnasium as gym
import numpy as np

from dqn_runner.envs.make import Stack
from dqn_runner.errors import RunError


def as_reward(reward: Any) -> float:
    if np.size(reward) != 1:
        raise RunError(f"The reward is {reward!r}, and must be one number. Combine its parts in env.wrappers.")
    return float(np.asarray(reward).item())


class Tally:
    """Listens in on a layer's `step`. One more wrapper would hide that layer's attributes from those around it."""

    def __init__(self, layer: gym.Env) -> None:
        self._step, self.total, self.steps, self.obs = layer.step, 0.0, 0, None
        layer.step = self  # type: ignore[method-assign]

    def __call__(self, action: Any) -> Any:
        result = self._step(action)
        self.obs, reward = result[:2]
        self.total += reward if type(reward) is float else as_reward(reward)
        self.steps += 1
        return result


class Scores:
    def __init__(self, stack: Stack) -> None:
        self.task = None if stack.top is stack.task else Tally(stack.task)
        self.bare = None if stack.task is stack.bare else Tally(stack.bare)
        self.changed = False  # `env.wrappers` have been seen to change a score

    def begin(self) -> None:
        """After the reset, in which a wrapper may have taken steps of its own."""
        for tally in filter(None, (self.task, self.bare)):
            tally.total, tally.steps = 0.0, 0

    def of(self, top: float) -> tuple[float, float | None]:
        """The task's score and the env's own, given the sum of the rewards that training saw."""
        score = self.task.total if self.task else top
        if self.bare and not self.changed and not isclose(score, self.bare.total, rel_tol=1e-6, abs_tol=1e-6):
            self.changed = True
        return score, self.bare.total if self.bare and self.changed else None

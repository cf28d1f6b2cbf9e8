"""The built-in exploration rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dqn_runner.base.explorer import Explorer
from dqn_runner.learning.units import Units
from dqn_runner.learning.values import greedy, random_actions


class Greedy(Explorer):
    """For a network that explores by itself."""

    strays = False

    def act(self, q_values: np.ndarray, mask: np.ndarray | None, step: int, rng: np.random.Generator) -> np.ndarray:
        return greedy(q_values, mask)


class Softmax(Explorer):
    """Draws from the softmax of the values, by the Gumbel-max trick."""

    strays = False  # these draws are the policy

    def act(self, q_values: np.ndarray, mask: np.ndarray | None, step: int, rng: np.random.Generator) -> np.ndarray:
        return greedy(q_values + rng.gumbel(size=q_values.shape), mask)


class Boltzmann(Explorer):
    """Epsilon-greedy around a softmax: it varies its good actions, and seldom takes one that it knows to be bad."""

    def __init__(self, epsilon: Callable[[int], Any], temperature: float) -> None:
        self._around, self._temperature = EpsilonGreedy(epsilon), temperature

    def act(self, q_values: np.ndarray, mask: np.ndarray | None, step: int, rng: np.random.Generator) -> np.ndarray:
        return self._around.act(q_values + self._temperature * rng.gumbel(size=q_values.shape), mask, step, rng)

    def metrics(self, step: int) -> dict[str, float]:
        return self._around.metrics(step)

    def state_dict(self) -> None:
        pass

    def load_state_dict(self, state: Any) -> None:
        pass


class EpsilonGreedy(Explorer):
    def __init__(self, epsilon: Callable[[int], Any]) -> None:
        """`epsilon` gives one for all envs, or one for each."""
        self.epsilon = epsilon

    def act(self, q_values: np.ndarray, mask: np.ndarray | None, step: int, rng: np.random.Generator) -> np.ndarray:
        random = np.zeros(len(q_values), bool)
        self.draw(random, step, rng)
        return self.randomised(greedy(q_values, mask), random, q_values.shape[1], mask, rng)

    def draw(self, random: np.ndarray, step: int, rng: np.random.Generator) -> int:
        """Mark the envs that act at random, and count them. An actor asks first, so as to skip the network."""
        if len(random) == 1:  # far quicker than an array of one
            random[0] = exploring = bool(rng.random() < self.epsilon(step))
            return exploring
        return int(np.count_nonzero(np.less(rng.random(len(random)), self.epsilon(step), out=random)))

    @staticmethod
    def randomised(
        actions: np.ndarray, random: np.ndarray, num_actions: int, mask: np.ndarray | None, rng: np.random.Generator
    ) -> np.ndarray:
        if len(random) == 1 and mask is None and random[0]:
            actions[0] = int(rng.random() * num_actions)
            return actions
        rows = random.nonzero()[0]
        actions[rows] = random_actions(rng.random(len(rows)), num_actions, None if mask is None else mask[rows])
        return actions

    def metrics(self, step: int) -> dict[str, float]:
        return {"epsilon": float(np.mean(self.epsilon(step)))}

    def state_dict(self) -> Any:
        """The schedule is a function of the step."""

    def load_state_dict(self, state: Any) -> None:
        """A resume may have turned `Lingering` off."""


class Lingering(EpsilonGreedy):
    """`exploration.short_steps`. Beside an outsized reward or a large offset, an action seldom taken is badly fitted.

    So epsilon stays high where there is either, if episodes are short and of one length: no random action ends those.
    """

    LONGEST, EVIDENCE = 32, 20  # steps; episodes
    units: Units | None = None  # the learner's

    def __init__(self, epsilon: Callable[[int], float], floor: Callable[[int], float]) -> None:
        super().__init__(epsilon)
        self._usual, self._floor, self._seen = epsilon, floor, [0, 0, 0]

    def _when_short(self, step: int) -> float:
        return max(self._usual(step), self._floor(step) if self.units and self.units.is_strained else 0.0)

    def end_episode(self, length: int) -> None:
        episodes, steps, longest = self._seen
        self.load_state_dict([episodes + 1, steps + length, max(longest, length)])

    def state_dict(self) -> list[int]:
        return self._seen

    def load_state_dict(self, state: Any) -> None:
        episodes, steps, longest = self._seen = list(state)
        short = episodes >= self.EVIDENCE and longest <= self.LONGEST and steps >= 0.9 * longest * episodes
        self.epsilon = self._when_short if short else self._usual

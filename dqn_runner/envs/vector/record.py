"""What brings a vector env back to the same step.

It resets its envs by itself, from streams of its own, so no episode can be replayed alone. The record is the seed and
every action since. If the env has `state_dict`, it also holds that from a while ago: a replay from there is quick, and
long enough to show a state that is incomplete.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from dqn_runner.envs.recorded import MAX_HISTORY
from dqn_runner.errors import caution

MARK_EVERY = 1000  # steps of the vector env between two calls of its `state_dict`
MOST_ACTIONS = 100_000_000  # kept of an env that has none


class Route(NamedTuple):
    """One way back: reset with the record's seed, take on the `mark` if there is one, and play the actions."""

    mark: Mapping[str, Any] | None
    actions: np.ndarray  # (steps, envs)


class Record:
    def __init__(self, env_id: str, num_envs: int, num_actions: int, seed: int, carried: list[Any] | None) -> None:
        """`carried` is the state that the env's layers were given before the reset."""
        self._id, self._num_envs, self._dtype = env_id, num_envs, np.min_scalar_type(num_actions - 1)
        self.seed, self.carried = seed, carried
        self.steps = self._dropped = 0
        self._actions = bytearray()
        self.marks: list[dict[str, Any]] = []

    def add(self, actions: np.ndarray) -> None:
        self.steps += 1
        if self._dropped and not self.marks:
            self._dropped = self.steps
            return
        self._actions += actions.astype(self._dtype).tobytes()
        if not self.marks and self.steps * self._num_envs > MOST_ACTIONS:
            self._drop_until(self.steps)
            caution(
                f"{self._id} has made too many steps to replay, so from here a resume starts its episodes afresh, and "
                "is not exact. Give the vector env state_dict and load_state_dict."
            )

    def mark(self, state: dict[str, Any]) -> None:
        self.marks = [*self.marks[-1:], {"steps": self.steps, **state}]
        if self.steps > min(MAX_HISTORY, MOST_ACTIONS // self._num_envs):
            self._drop_until(self.marks[0]["steps"])

    def routes(self) -> Iterator[Route]:
        """The quickest first."""
        actions = np.frombuffer(bytes(self._actions), self._dtype).reshape(-1, self._num_envs)
        if self.marks:
            yield Route(self.marks[0], actions[self.marks[0]["steps"] - self._dropped :])
        if not self._dropped:
            yield Route(None, actions)

    def _drop_until(self, steps: int) -> None:
        del self._actions[: (steps - self._dropped) * self._num_envs * self._dtype.itemsize]
        self._dropped = steps

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self.seed,
            "carried": self.carried,
            "counts": [self.steps, self._dropped],
            "actions": np.frombuffer(bytes(self._actions), self._dtype),
            "marks": list(self.marks),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.seed, self.carried, (self.steps, self._dropped) = state["seed"], state["carried"], state["counts"]
        self._actions, self.marks = bytearray(state["actions"].tobytes()), list(state["marks"])

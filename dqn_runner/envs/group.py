"""Several envs, stepped in turn in this process."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dqn_runner.envs.make import Recipe
from dqn_runner.envs.slot import Slot
from dqn_runner.envs.spec import Step

Calls = Mapping[int, tuple[Any, ...]]
"""The envs to call, by their index in the pool and in that order, with the arguments for each."""


class Group:
    def __init__(self, recipe: Recipe, indices: Iterable[int]) -> None:
        self._slots: dict[int, Slot] = {}
        try:
            for i in indices:
                self._slots[i] = Slot(recipe, i)
        except BaseException:
            self.close()
            raise
        self._ordered = list(self._slots.values())

    def step(self, actions: Sequence[int]) -> list[Step]:
        return list(map(Slot.step, self._ordered, actions))

    def call(self, method: str, calls: Calls) -> list[Any]:
        """Call a method of `Slot`."""
        return [getattr(self._slots[i], method)(*arguments) for i, arguments in calls.items()]

    def close(self) -> None:
        while self._slots:
            self._slots.popitem()[1].close()

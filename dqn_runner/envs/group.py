"""Several envs, stepped in turn in this process."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from dqn_runner.envs.make import CannotOpen, Recipe
from dqn_runner.envs.recorded import RecordedEnv
from dqn_runner.envs.spec import Step

Calls = Mapping[int, tuple[Any, ...]]
"""The envs to call, by their index in the pool and in that order, with the arguments for each."""


class Group:
    def __init__(self, recipe: Recipe, indices: Iterable[int]) -> None:
        self._envs: dict[int, RecordedEnv] = {}
        try:
            for i in indices:
                self._envs[i] = RecordedEnv(recipe, i)
        except BaseException as error:
            opened = bool(self._envs)
            self.close()
            if opened and isinstance(error, CannotOpen):
                raise error.beside_another("Set num_envs=1.") from error
            raise
        self._ordered = list(self._envs.values())

    def step(self, actions: Sequence[int]) -> list[Step]:
        if len(actions) == 1:
            return [self._ordered[0].step(actions[0])]
        return list(map(RecordedEnv.step, self._ordered, actions))

    def call(self, method: str, calls: Calls) -> list[Any]:
        """Call a method of `RecordedEnv`."""
        return [getattr(self._envs[i], method)(*arguments) for i, arguments in calls.items()]

    def close(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()

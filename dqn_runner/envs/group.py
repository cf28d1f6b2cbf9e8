"""Several envs, stepped in turn in this process."""

import time
from collections.abc import Mapping
from typing import Any

from dqn_runner.envs.make import CannotOpen, Recipe
from dqn_runner.envs.recorded import RecordedEnv
from dqn_runner.envs.spec import Spec
from dqn_runner.envs.timesteps import REST, Slot, TimeSteps

Calls = Mapping[int, tuple[Any, ...]]
"""The envs to call, by their index in the pool and in that order, with the arguments for each."""

_MOST_SECONDS_AHEAD = 1.0  # spent between two steps on resets that are not yet needed


class Group:
    def __init__(self, recipe: Recipe, indices: range) -> None:
        self._recipe, self._envs = recipe, dict[int, RecordedEnv]()
        self._turn = 0
        try:
            for i in indices:
                self._envs[i] = RecordedEnv(recipe, i, self._envs.get(indices[0]))
        except BaseException as error:
            opened = bool(self._envs)
            self.close()
            if opened and isinstance(error, CannotOpen):
                raise error.beside_another("Set num_envs=1.") from error
            raise

    def allocate(self, spec: Spec, memory: Any = None) -> TimeSteps:
        """The whole pool's arrays, of which each env here fills its own share."""
        self.steps = steps = TimeSteps(spec, self._recipe.num_envs, memory)
        self._actions: Any = steps.actions.data
        for i, env in self._envs.items():
            env.slot = Slot(steps, i)
        return steps

    def start_step(self) -> None:
        pass

    def step(self) -> None:
        self.steps.episodes = ended = {}
        for i, env in self._envs.items():
            if (action := self._actions[i]) == REST:
                env.slot.rest()
            elif (episode := env.step(action)) is not None:
                ended[i] = episode

    def reset_ahead(self, other_workers: int) -> None:
        """For a worker to call after each step. A simulator that runs alone in its process may need to."""
        self._turn += 1
        if self._recipe.training and (len(self._envs) > 1 or not self._recipe.cfg.episodic):
            deadline = time.monotonic() + _MOST_SECONDS_AHEAD
            for env in self._envs.values():
                if env.reset_ahead(self._turn, other_workers) and time.monotonic() > deadline:
                    return

    def call(self, method: str, calls: Calls) -> list[Any]:
        """Call a method of `RecordedEnv`."""
        return [getattr(self._envs[i], method)(*arguments) for i, arguments in calls.items()]

    def close(self) -> None:
        while self._envs:
            self._envs.popitem()[1].close()

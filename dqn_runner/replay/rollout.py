"""The last few steps of every env, for agents with no replay: the replay's store and returns, with no drawing."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Spec
from dqn_runner.envs.timesteps import TimeSteps
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.extras import Extras
from dqn_runner.replay.store import Store, extend
from dqn_runner.replay.windows import n_step_returns, read_windows
from dqn_runner.system.compiling import bound


class Rollout:
    def __init__(self, spec: Spec, num_envs: int, length: int, gamma: float) -> None:
        stack = max(field.stack for field in spec.fields)
        self.store = Store(spec, num_envs, 3 * length + stack + 1, compressed=False)  # each step may end an episode
        self._length, self.horizon = length, (length, gamma)
        self.extras: Extras | None = None
        self._rows = np.zeros((length, num_envs), np.int64)  # -1 where a vector env spent the step on its reset
        self._time = 0

    @property
    def full(self) -> bool:
        return self._time >= self._length

    def recorder(
        self, steps: TimeSteps, random: np.ndarray | None = None, states: np.ndarray | None = None
    ) -> Callable[[], None]:
        """As the replay's. Only a step in which actions were chosen, and so `random` is given, takes time."""
        writers = [bound(extend, *self.store.arguments(steps)), *self.store.writers(steps)]
        if self.extras:
            writers.append(partial(self.extras.write, steps))

        def record() -> None:
            for write in writers:
                write()
            if random is not None:
                self._rows[self._time] = self.store.left
                self._time += 1

        return record

    def take(self, by_row: Collection[str] = ()) -> tuple[Batch[np.ndarray], np.ndarray]:
        """Every step with its return, of n rewards at most, up to the end of the rollout or of its episode.

        Also, by time and env, whether the rollout holds the next step of that episode. The steps are in that order
        too, so where an env was being reset there is a stand-in, of weight 0.
        """
        store, rows = self.store, self._rows[: self._time].ravel()
        self._time, real = 0, rows >= 0
        starts = np.where(real, rows, max(rows.max(), 0))
        (n, gamma), width = self.horizon, max(self.horizon[0], 2)  # a second step tells whether the episode goes on
        *windows, steps = read_windows(starts, store.reward, store.flags, width, store.size)
        steps = np.where(real, np.minimum(steps, self._length - np.arange(len(starts)) // store.num_envs), 1)
        returns, discounts, _, ends = n_step_returns(*windows, steps, 1, n, gamma)
        obs = store.observations(ends.ravel(), by_row)
        batch = Batch(obs, store.action[starts], returns, discounts, real.astype(np.float32))
        batch = batch._replace(columns=self.extras.take(starts) if self.extras else None)
        return batch, (steps > 1).reshape(-1, store.num_envs)

    def metrics(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        rows = self._rows[: self._time].flatten()
        return {"rows": rows, "segments": list(self.store.segments([0] * self.store.num_envs))}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._time = len(state["rows"]) // self.store.num_envs
        self._rows[: self._time] = np.reshape(state["rows"], (-1, self.store.num_envs))
        for segment in state["segments"]:
            self.store.restore(segment)

"""The last few steps of every env, for agents with no replay: the replay's store and folding, with no drawing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dqn_runner.envs.spec import Frame, Spec, Step
from dqn_runner.replay.batch import Batch
from dqn_runner.replay.store import Store
from dqn_runner.replay.windows import fold, read_windows


class Rollout:
    def __init__(self, spec: Spec, num_envs: int, length: int, gamma: float) -> None:
        stack = max(field.stack for field in spec.fields)
        self.store = Store(spec, num_envs, 3 * length + stack + 1, compressed=False)  # each step may end an episode
        self._length, self._gamma = length, gamma
        self._rows: list[int] = []  # step by step, and env by env within a step

    @property
    def full(self) -> bool:
        return len(self._rows) >= self._length * self.store.num_envs

    def begin(self, env: int, frame: Frame) -> None:
        self.store.append(env, frame, 0)

    def add(self, env: int, action: int, step: Step, state: np.ndarray | None = None) -> None:
        self._rows.append(self.store.newest(env))
        self.store.extend(env, action, step)
        if step.first is not None:
            self.end(env)
            self.begin(env, step.first)

    def end(self, env: int) -> None:
        self.store.end_episode(env)

    def take(self, n: int | None = None) -> tuple[Batch[np.ndarray], np.ndarray]:
        """Every step with its return, of `n` rewards or else up to the end of the rollout or of its episode.

        Also, by time and env, whether the rollout holds the next step of that episode.
        """
        store, starts = self.store, np.array(self._rows)
        self._rows = []
        width = max(n or self._length, 2)  # a second step tells whether the episode goes on
        rows, rewards, terminal, steps = read_windows(starts, store.reward, store.flags, width, store.size)
        steps = np.minimum(steps, self._length - np.arange(len(starts)) // store.num_envs)
        returns, discounts, _, ends = fold(rows, rewards, terminal, steps, 1, n or self._length, self._gamma)
        batch = Batch(store.observations(ends.ravel()), store.action[starts], returns, discounts, np.ones_like(returns))
        return batch, (steps > 1).reshape(-1, store.num_envs)

    def metrics(self) -> dict[str, float]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"rows": list(self._rows), "segments": list(self.store.segments([0] * self.store.num_envs))}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._rows = list(state["rows"])
        for segment in state["segments"]:
            self.store.restore(segment)

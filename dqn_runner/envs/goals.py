"""An env's own rules for goals, applied to stored fields."""

from typing import Any

import numpy as np

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.make import make_env
from dqn_runner.envs.spaces import Codec, decode
from dqn_runner.envs.spec import ACHIEVED_GOAL, DESIRED_GOAL, Spec
from dqn_runner.errors import InputError, RunError


class GoalFunctions:
    """Both functions take achieved and desired goals of `(n, *Field.shape)`, and give `n` answers.

    They run on an env of their own, so relabelling cannot disturb one that is being played.
    """

    def __init__(self, cfg: EnvConfig, spec: Spec) -> None:
        achieved, desired = spec.field(ACHIEVED_GOAL), spec.field(DESIRED_GOAL)
        if achieved is None or desired is None:
            raise InputError(
                f"Hindsight needs goals, but {cfg.id} has none. Use an env with achieved_goal and desired_goal."
            )
        self._id, self._fields = cfg.id, (achieved, desired)
        self._env = make_env(cfg)
        try:
            self._reward, self._ends = self._method("compute_reward"), self._method("compute_terminated")
            self.terminated = None if self._ends is None else self._terminated
            self._check(spec)
        except BaseException:
            self.close()
            raise

    def reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        rewards = self._ask(self._reward, achieved, desired).astype(np.float32).reshape(len(achieved))
        if not np.isfinite(rewards).all():
            raise RunError(f"compute_reward of {self._id} returned NaN or infinity.")
        return rewards

    def close(self) -> None:
        self._env.close()

    def _terminated(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        answer = self._ask(self._ends, achieved, desired)
        return np.broadcast_to(answer.ravel(), len(achieved)).astype(bool)

    def _ask(self, method: Any, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.asarray(method(decode(self._fields[0], achieved), decode(self._fields[1], desired), {}))

    def _method(self, name: str) -> Any:
        return self._env.get_wrapper_attr(name) if self._env.has_wrapper_attr(name) else None

    def _check(self, spec: Spec) -> None:
        """Try both functions on a small batch, whose size no axis of a goal shares."""
        if self._reward is None:
            raise InputError(
                f"Hindsight needs compute_reward(achieved, desired, info), but {self._id} has none. Add it to the env."
            )
        frame = Codec(spec).encode(*self._env.reset(seed=0), last=True)
        rows = next(n for n in range(2, 100) if n not in self._fields[0].source_shape)
        achieved, desired = (np.stack([frame[field.name]] * rows) for field in self._fields)
        name = "compute_reward"
        try:
            self.reward(achieved, desired)
            if self.terminated is not None:
                name = "compute_terminated"
                # One answer for all is right for a constant, and wrong if a batch was taken for one goal.
                reached = self._ask(self._ends, desired, desired)
                if reached.size == 1 and (self.terminated(achieved, desired) != reached.item()).any():
                    raise ValueError(f"one answer for {rows} goals")
                self.terminated(achieved, desired)
        except Exception as error:
            raise InputError(
                f"{name} of {self._id} is not batched ({type(error).__name__}: {error}). "
                "Given n achieved goals, n desired goals and an empty info, it must return n values."
            ) from error


def goal_functions(cfg: EnvConfig, spec: Spec) -> GoalFunctions:
    return GoalFunctions(cfg, spec)

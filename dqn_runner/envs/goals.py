"""An env's own rules for goals, applied to stored fields."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.codec import Codec, decode
from dqn_runner.envs.make import CannotOpen, Recipe
from dqn_runner.envs.spec import ACHIEVED_GOAL, DESIRED_GOAL, Spec
from dqn_runner.errors import InputError, RunError, brief

Rule = Callable[[np.ndarray, np.ndarray], np.ndarray]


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
        try:
            self._env = Recipe.resolve(cfg, training=True).build_single().top
        except CannotOpen as error:
            raise error.beside_another("buffer=her needs a second, for compute_reward. Leave it out.") from error
        try:
            if not self._env.has_wrapper_attr("compute_reward"):
                raise InputError(
                    f"Hindsight needs compute_reward(achieved, desired, info), but {cfg.id} has none. Add one."
                )
            samples = self._samples(spec)
            self._reward = self._rule("compute_reward", *samples)
            ends = self._env.has_wrapper_attr("compute_terminated") and self._rule("compute_terminated", *samples)
            self.terminated: Rule | None = (lambda *goals: ends(*goals).astype(bool)) if ends else None
        except BaseException:
            self.close()
            raise

    def reward(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        rewards = self._reward(achieved, desired).astype(np.float32)
        if not np.isfinite(rewards).all():
            raise RunError(f"compute_reward of {self._id} returned NaN or infinity.")
        return rewards

    def close(self) -> None:
        self._env.close()

    def _samples(self, spec: Spec) -> tuple[np.ndarray, np.ndarray]:
        """A small batch, whose size no axis of a goal shares, and in which the first goal is reached."""
        obs, info = self._env.reset(seed=0)
        frame = Codec(spec).encode(obs, info, last=True)
        rows = next(n for n in range(2, 100) if n not in self._fields[0].source_shape)
        achieved, desired = (np.stack([frame[field.name]] * rows) for field in self._fields)
        if achieved.shape == desired.shape:
            achieved[0] = desired[0]
        return achieved, desired

    def _rule(self, name: str, achieved: np.ndarray, desired: np.ndarray) -> Rule:
        """The method on a whole batch if it takes one, and else on one goal at a time."""
        method, faults = self._env.get_wrapper_attr(name), []
        for rule in (partial(self._all_at_once, method), partial(self._one_by_one, method)):
            try:
                rule(achieved, desired)
                return rule
            except Exception as error:
                faults.append(error)
        raise InputError(
            f"{name} of {self._id} fails ({brief(faults[-1])}). Given an achieved goal, a desired one and an empty "
            "info, or a batch of each, it must return one value for each goal."
        ) from faults[-1]

    def _all_at_once(self, method: Any, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        answers = method(decode(self._fields[0], achieved), decode(self._fields[1], desired), {})
        return np.asarray(answers).reshape(len(achieved))

    def _one_by_one(self, method: Any, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        pairs = zip(decode(self._fields[0], achieved), decode(self._fields[1], desired), strict=True)
        return np.array([np.asarray(method(*pair, {})).item() for pair in pairs], float)

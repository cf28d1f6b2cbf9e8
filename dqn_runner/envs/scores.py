"""An episode as it is reported: the sums of its rewards at each depth of the wrappers, and what its last info says."""

from collections.abc import Mapping, Sequence
from math import isclose, isfinite
from typing import Any

import gymnasium as gym
import numpy as np

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.make import Stack
from dqn_runner.envs.spec import Episode, success_of
from dqn_runner.errors import RunError


def as_reward(reward: Any) -> float:
    if np.size(reward) != 1:
        raise RunError(f"The reward is {reward!r}, and must be one number. Combine its parts in env.wrappers.")
    return float(np.asarray(reward).item())


class Tally:
    """Listens in on a layer's `step`. One more wrapper would hide that layer's attributes from those around it."""

    def __init__(self, layer: gym.Env) -> None:
        self._step, self.total, self.steps, self.obs = layer.step, 0.0, 0, None
        self._reset, self.is_over = layer.reset, True
        layer.step, layer.reset = self, self._on_reset  # type: ignore[method-assign]

    def _on_reset(self, **arguments: Any) -> Any:
        self.is_over = True
        return self._reset(**arguments)

    def begin(self) -> bool:
        """After the whole env's reset. Returns whether this layer's episode goes on: a wrapper only feigned an end."""
        goes_on, self.is_over = not self.is_over, False
        if not goes_on:
            self.total, self.steps = 0.0, 0  # a wrapper's reset may have taken steps of its own
        return goes_on

    @classmethod
    def of(cls, layer: gym.Env) -> "Tally":
        return layer.step if isinstance(layer.step, cls) else cls(layer)

    def __call__(self, action: Any) -> Any:
        result = self._step(action)
        self.obs, reward = result[:2]
        self.total += reward if type(reward) is float else as_reward(reward)
        self.steps += 1
        if result[2] or result[3]:
            self.is_over = True
        return result


class Scores:
    def __init__(self, cfg: EnvConfig) -> None:
        self._cfg = cfg
        self.changed = False  # `env.wrappers` have been seen to change a score

    def episode(
        self, score: float, raw: float | None, length: int, truncated: bool, info: Mapping[str, Any]
    ) -> Episode:
        """`raw` is the env's own sum, if it has wrappers."""
        numbers = {}
        for key, value in {
            "is_success": success_of(info),
            **{key: info.get(key) for key in self._cfg.log_info},
        }.items():
            if value is not None:
                try:
                    number = float(np.asarray(value).item())
                except (TypeError, ValueError):
                    raise RunError(f"info['{key}'] is logged, so it must be one number: {value!r}.") from None
                if isfinite(number):
                    numbers[key] = number
        if raw is not None and not isclose(score, raw, rel_tol=1e-6, abs_tol=1e-6):
            self.changed = True
        mission = info.get("hindsight_mission") or None
        return Episode(score, length, truncated, numbers, raw if self.changed else None, mission)


def tallies(stack: Stack) -> tuple[Tally | None, Tally | None]:
    """Of the task and of the bare env, where the wrappers around them may change the reward."""
    task = None if stack.top is stack.task else Tally.of(stack.task)
    return task, None if stack.task is stack.bare else Tally.of(stack.bare)


def kept_numbers(info: Mapping[str, Any], keys: Sequence[str]) -> list[float]:
    """The values of `env.keep_info`."""
    for key in keys:
        value = np.asarray(info.get(key))
        if value.size != 1 or value.dtype.kind not in "biuf" or not np.isfinite(value).all():
            found = (
                f"is {info[key]!r}" if key in info else f"is missing: it has {', '.join(map(str, info)) or 'no key'}"
            )
            raise RunError(f"env.keep_info needs one finite number from every step, and info['{key}'] {found}.")
    return [float(np.asarray(info[key]).item()) for key in keys]

"""The state that an env and its wrappers carry from one episode to the next."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

# In these modules an episode depends only on its seed and its actions.
_EPISODIC = ("gymnasium.envs.", "dqn_runner.envs.", "ale_py.", "minigrid.envs.", "minatar.", "vizdoom.")


class Layers:
    def __init__(self, env: gym.Env) -> None:
        layers: list[Any] = [env]
        while isinstance(layers[-1], gym.Wrapper):
            layers.append(layers[-1].env)
        self._saving = [layer for layer in layers if _saves(layer)]
        self.episodic = all(map(_is_episodic, layers))
        """Nothing is carried."""
        self.opaque = not all(_is_episodic(layer) or _saves(layer) for layer in layers)
        """Something may be carried that `state_dict` does not hold."""

    def state_dict(self) -> list[Any]:
        return [_copied(layer.state_dict(), layer) for layer in self._saving]

    def load_state_dict(self, states: list[Any]) -> None:
        for layer, state in zip(self._saving, states, strict=True):
            layer.load_state_dict(_copied(state, layer))


def _is_episodic(layer: gym.Env) -> bool:
    return type(layer) is gym.wrappers.TimeLimit or type(layer).__module__.startswith(_EPISODIC)


def _saves(layer: gym.Env) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")


def _copied(value: Any, owner: gym.Env) -> Any:
    """A deep copy, as plain data."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.copy()
    if isinstance(value, list | tuple):
        return [_copied(item, owner) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: _copied(item, owner) for key, item in value.items()}
    raise TypeError(
        f"{type(owner).__name__}.state_dict() holds a {type(value).__name__} that a checkpoint cannot. "
        "Use only numbers, strings, None, NumPy arrays, lists, and dicts with string keys."
    )

"""The state that an env and its wrappers carry from one episode to the next."""

from typing import Any

import gymnasium as gym

from dqn_runner.system.plain import plain_copy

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
        return [plain_copy(layer.state_dict(), layer) for layer in self._saving]

    def load_state_dict(self, states: list[Any]) -> None:
        for layer, state in zip(self._saving, states, strict=True):
            layer.load_state_dict(plain_copy(state, layer))


def _is_episodic(layer: gym.Env) -> bool:
    return type(layer) is gym.wrappers.TimeLimit or type(layer).__module__.startswith(_EPISODIC)


def _saves(layer: gym.Env) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")

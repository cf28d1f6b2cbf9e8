"""A vector env's first env, as an ordinary one: for videos, traces, goals and `policy.make_env`."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from dqn_runner.envs.layers import chain, single_layers
from dqn_runner.envs.spec import ACTION_MASK
from dqn_runner.envs.vector.driver import (
    Driver,
    Info,
    as_arrays,
    final_info_of,
    final_obs_of,
    info_of,
    map_leaves,
    row_of,
)


class FirstEnv(gym.Env):
    """Any others take its action too or, under masks, the first that they are allowed."""

    def __init__(self, env: VectorEnv) -> None:
        self.vector_env, self._driver = env, Driver(env)
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self.metadata, self.render_mode = dict(env.metadata), env.render_mode
        self._masks: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return self._first(*self._driver.reset(seed))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        driver, space, count = self._driver, self.action_space, self._driver.num_envs
        empty: Any = create_empty_array(space, count)
        actions: Any = concatenate(space, [action] * count, empty)
        if count > 1 and self._masks is not None and isinstance(space, gym.spaces.Discrete):
            actions[1:] = space.start + np.argmax(as_arrays(self._masks), axis=1)[1:]
        obs, rewards, terminated, truncated, info = driver.step(actions)
        ended, seen = terminated | truncated, self._first(obs, info)
        if ended[0] and driver.mode is AutoresetMode.SAME_STEP:
            seen = final_obs_of(info, 0), final_info_of(info, 0)
        elif not ended[0] and ended.any() and driver.mode is AutoresetMode.DISABLED:
            masks = self._masks is not None and np.array(as_arrays(self._masks))
            self._first(*driver.reset_some(ended))
            if self._masks is not None:
                self._masks = np.where(ended[:, None], as_arrays(self._masks), masks)
        return seen[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), seen[1]

    def render(self) -> Any:
        pictures = self.vector_env.render()
        return None if pictures is None else as_arrays(pictures[0])

    def close(self) -> None:
        self.vector_env.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return self._find(name) is not None

    def get_wrapper_attr(self, name: str) -> Any:
        """A method takes and gives arrays, though the env may work on tensors."""
        if (found := self._find(name)) is None:
            raise AttributeError(f"{self.vector_env} has no attribute {name!r}")
        return partial(self._call, found) if callable(found) else found

    def _find(self, name: str) -> Any:
        layers = [*chain(self.vector_env), *single_layers(self)[1:]]
        if isinstance(base := self.vector_env.unwrapped, AsyncVectorEnv) and base.call("has_wrapper_attr", name)[0]:
            return lambda *arguments: base.call(name, *arguments)[0]
        return next((getattr(layer, name) for layer in layers if hasattr(layer, name)), None)

    def _call(self, method: Any, *arguments: Any) -> Any:
        return as_arrays(method(*map(self._driver.as_its_own, arguments)))

    def _first(self, obs: Any, info: Info) -> tuple[Any, dict[str, Any]]:
        self._masks = (obs if isinstance(obs, dict) and ACTION_MASK in obs else info).get(ACTION_MASK)
        copied = map_leaves(lambda leaf: leaf if isinstance(leaf, str) else np.array(leaf)[()], row_of(obs, 0))
        return copied, info_of(info, 0)

"""From an env's config to its own vector env, with the config's limits obeyed or refused."""

import inspect
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, VectorEnv, VectorWrapper

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.layers import chain, inner_envs
from dqn_runner.errors import InputError

_NO_LIMIT = 2**31 - 1


def make_vector(spec: EnvSpec, cfg: EnvConfig, num_envs: int, kwargs: dict[str, Any], atari: bool) -> VectorEnv:
    """The spec's `vector_entry_point` has been loaded."""
    create: Any = spec.vector_entry_point
    limit = cfg.max_episode_steps
    if "num_envs" in kwargs:
        raise InputError("A vector env's size is the run's num_envs. Set that in place of env.kwargs.num_envs.")
    if atari:
        kwargs = _atari_arguments(cfg, kwargs)
    elif limit is not None:
        parameters = inspect.signature(getattr(create, "function", create)).parameters
        if "max_episode_steps" not in parameters:
            raise InputError(
                f"env.max_episode_steps cannot cut off one env of a vector env, and {cfg.id} takes no "
                "max_episode_steps to do so itself. Give it that argument, or leave the key out."
            )
        kwargs = {**kwargs, "max_episode_steps": limit or _NO_LIMIT}
    env = create(num_envs, **kwargs) if cfg.given else gym.make_vec(spec, num_envs, "vector_entry_point", **kwargs)
    if not isinstance(env, VectorEnv):
        raise InputError(f"{cfg.id} gave {type(env).__name__}, and env.vectorized needs a gymnasium.vector.VectorEnv.")
    if fault := _inner_statistics(env):
        env.close()
        raise InputError(
            f"Each env of {cfg.id} {fault}. Wrap the vector env instead, in the wrapper of that name from "
            "gymnasium.wrappers.vector."
        )
    return LostLives(env) if atari else env


def _inner_statistics(env: VectorEnv) -> str | None:
    if any(isinstance(layer, gym.wrappers.NormalizeReward) for inner in inner_envs(env) for layer in chain(inner)):
        return "is wrapped in NormalizeReward, which would reach the scores"
    if isinstance(base := env.unwrapped, AsyncVectorEnv) and any(base.call("has_wrapper_attr", "update_running_mean")):
        return "is wrapped in NormalizeObservation or NormalizeReward, whose statistics stay in its own process"
    return None


def _atari_arguments(cfg: EnvConfig, kwargs: dict[str, Any]) -> dict[str, Any]:
    """By its own defaults, ALE's vector env would clip the scores, press FIRE and stack frames a second time."""
    from dqn_runner.envs.atari import FRAMES_PER_STEP, refuse_fixed_arguments

    refuse_fixed_arguments(cfg)
    protocol: dict[str, Any] = {"repeat_action_probability": cfg.sticky, "noop_max": cfg.noop_max}
    if cfg.max_episode_steps is not None:
        protocol["max_num_frames_per_episode"] = cfg.max_episode_steps * FRAMES_PER_STEP or _NO_LIMIT
    return {"stack_num": 1, "use_fire_reset": False, "reward_clipping": False, **protocol, **kwargs}


class LostLives(VectorWrapper):
    """Adds `info["life_lost"]`, as a single game has."""

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        self._lives = np.array(info["lives"])
        return obs, info

    def step(self, actions: Any) -> Any:
        *outcome, info = self.env.step(actions)
        lost, self._lives = info["lives"] < self._lives, np.array(info["lives"])
        return *outcome, {**info, "life_lost": lost}

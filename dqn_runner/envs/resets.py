"""The two ends of an episode, for envs that do not quite keep to Gymnasium's rules."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import gymnasium as gym

from dqn_runner.config.secrets import revealed
from dqn_runner.envs.layers import chain, inner_envs, is_users

_FINAL_OBS = ("final_obs", "final_observation", "terminal_observation")
_SPACES = ("observation_space", "action_space", "single_observation_space", "single_action_space")
_LASTING_WORLDS = ("gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing")


def reset(env: Any, seed: int, options: Mapping[str, Any]) -> Any:
    """So that the episode depends on its seed, and not on those before it."""
    layers = chain(env)
    if type(base := layers[-1]).__module__ in _LASTING_WORLDS:  # Box2D's contacts are solved in the order of its past
        vars(base).update(vars(copy.deepcopy(base)))  # a copy is built anew
    if isinstance(base, gym.vector.VectorEnv):
        layers += [layer for inner in inner_envs(base) for layer in chain(inner)]
    if users := [layer for layer in layers if is_users(type(layer))]:  # whose code may sample a space
        named = (getattr(layer, name, None) for layer in users for name in _SPACES)
        held = (value for layer in users for value in vars(layer).values())
        spaces = {id(each): each for each in (*named, *held) if isinstance(each, gym.Space)}
        for offset, space in enumerate(spaces.values(), 1):
            space.seed(seed + offset)
    return env.reset(seed=seed, options=revealed(options)) if options else env.reset(seed=seed)


def last_of_episode(obs: Any, info: Any) -> tuple[Any, Any]:
    """An env that resets itself inside `step` shows its next episode, and hands over this one's end in `info`."""
    if not (key := info and next((key for key in _FINAL_OBS if info.get(key) is not None), None)):
        return obs, info
    rest = {name: value for name, value in info.items() if name not in (*_FINAL_OBS, "final_info")}
    return info[key], rest | dict(info.get("final_info") or {})


def unmask_ends(env: gym.Env) -> None:
    """Let the wrappers around such an env see that last observation, and so transform it."""
    transformed = False
    for layer in chain(env):
        if transformed and is_users(type(layer)):
            layer.step = partial(_step, layer.step)
        transformed = transformed or not isinstance(layer, gym.wrappers.TimeLimit | gym.wrappers.OrderEnforcing)


def _step(step: Callable[[Any], Any], action: Any) -> Any:
    result = step(action)
    if len(result) == 5 and (result[2] or result[3]):
        obs, info = last_of_episode(result[0], result[4])
        return obs, *result[1:4], info
    return result

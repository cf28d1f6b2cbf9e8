"""From Gymnasium's spaces to a `Spec`."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.spec import ACTION_MASK, DESIRED_GOAL, MISSION, Field, Spec
from dqn_runner.errors import InputError

Path = tuple[str | int, ...]

MAX_ACTIONS = 2**16
MIN_IMAGE_SIDE = 6  # a smaller grid is read as a vector

_UNBOUNDED = 1e30  # envs often write the largest float for "no bound"
_MINIGRID_SIZES = (11, 6, 4)  # objects, colours, and door states or the agent's direction
_MINIGRID_SMALLEST_PICTURE = 24  # its RGB wrappers draw 8 pixels a cell, and 3 cells or more
# Each of these is stored as a dtype that PyTorch can compute with on every device.
_STORED_AS = {"float64": "float32", "bool": "uint8", "uint16": "int32", "uint32": "int64", "uint64": "int64"}


def describe(env: gym.Env, cfg: EnvConfig) -> Spec:
    sizes, starts, shape = action_layout(env.action_space, cfg.id)
    fields = []
    mask_path: Path = ()
    for path, space in _leaves(env.observation_space, ()):
        name = "/".join(map(str, path)) or "obs"
        if name == ACTION_MASK:
            if cfg.action_mask:
                mask_path = path
                continue
            name = f"obs/{name}"  # it is not obeyed, so it is an input like any other
        stack = 1 if name in (DESIRED_GOAL, MISSION) else cfg.frame_stack
        fields.append(replace(_field(name, space, env, cfg), path=path, stack=stack))
    if not fields:
        raise InputError(f"{cfg.id} observes nothing. Give it an observation space with at least one entry.")
    if len({field.name for field in fields}) < len(fields):
        raise InputError(f"{cfg.id} has two observations whose keys join to the same name. Remove the / from its keys.")
    if cfg.action_mask:
        fields.append(Field(ACTION_MASK, "mask", (prod(sizes),), "bool", path=mask_path))
    return Spec(tuple(fields), sizes, starts, shape)


def action_layout(space: gym.Space, env_id: str) -> tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]:
    """The size and the first value of each part of an action, and the action's shape."""
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        kind = "continuous" if isinstance(space, spaces.Box) else type(space).__name__
        raise InputError(
            f"{env_id} has {kind} actions, but Q-learning needs Discrete, MultiDiscrete or MultiBinary ones. "
            "Choose another env, or make them discrete with env.wrappers."
        )
    sizes, starts = _categories(space)
    if prod(sizes) > MAX_ACTIONS:
        raise InputError(
            f"{env_id} has {prod(sizes):,} combinations of actions, and each needs its own Q-value. "
            f"Reduce them to {MAX_ACTIONS:,} or fewer with env.wrappers."
        )
    return sizes, starts, space.shape or ()


def _leaves(space: gym.Space, path: Path) -> Iterator[tuple[Path, gym.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from _leaves(child, (*path, key))
    elif 0 not in (space.shape or ()):
        yield path, space


def _field(name: str, space: gym.Space, env: gym.Env, cfg: EnvConfig) -> Field:
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if isinstance(space, spaces.Box):
        return _box(name, space, env)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = _categories(space)
        shape = space.shape or ()
        return Field(name, "categorical", (len(sizes),), "int32", sizes=sizes, starts=starts, source_shape=shape)
    if isinstance(space, spaces.Text) or _is_a(space, "MissionSpace"):
        return Field(name, "text", (cfg.max_words,), "int32")
    raise InputError(
        f"{cfg.id} observes a {type(space).__name__} space ({name}), which is not supported. Use env.wrappers to turn "
        "it into Box, Discrete, MultiDiscrete, MultiBinary or Text, or a Dict or Tuple of those."
    )


def _box(name: str, space: spaces.Box, env: gym.Env) -> Field:
    source = tuple(int(side) for side in space.shape)
    dtype = _STORED_AS.get(str(space.dtype), str(space.dtype))
    pixels = bool(space.low.min() == 0 and space.high.max() == 255)
    last = len(source) == 3 and _has_channels_last(source)
    shape = (source[2], *source[:2]) if last else (1, *source) if len(source) == 2 else source
    if _is_minigrid_view(space, env):
        shape = (source[2], *source[:2])
        return Field(name, "codes", shape, dtype, sizes=_MINIGRID_SIZES, source_shape=source, channels_last=True)
    if len(shape) == 3 and min(shape[1:]) >= MIN_IMAGE_SIDE:
        scale = 255.0 if pixels else 1.0
        return Field(name, "image", shape, dtype, scale=scale, source_shape=source, channels_last=last)
    scale = 255.0 if pixels and dtype == "uint8" else 1.0
    low, high = _bounds(space.low), _bounds(space.high)
    return Field(name, "vector", (prod(source),), dtype, scale=scale, low=low, high=high, source_shape=source)


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """Two equal neighbours are the height and width. Failing that, the channels are the shorter end."""
    first, middle, last = shape
    return first == middle or (middle != last and last < first)


def _is_minigrid_view(space: spaces.Box, env: gym.Env) -> bool:
    base: Any = env.unwrapped
    if not _is_a(base, "MiniGridEnv") or space.dtype != np.uint8 or space.shape[2:] != (3,):
        return False
    return space.shape[:2] == (base.width, base.height) or max(space.shape) < _MINIGRID_SMALLEST_PICTURE


def _is_a(value: object, class_name: str) -> bool:
    """`isinstance` for a class from an optional package."""
    return any(cls.__name__ == class_name for cls in type(value).__mro__)


def _categories(space: spaces.Discrete | spaces.MultiDiscrete) -> tuple[tuple[int, ...], tuple[int, ...]]:
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(sizes).tolist()), tuple(np.ravel(space.start).tolist())


def _bounds(values: np.ndarray) -> tuple[float | None, ...]:
    return tuple(float(value) if abs(value) < _UNBOUNDED else None for value in values.ravel().tolist())

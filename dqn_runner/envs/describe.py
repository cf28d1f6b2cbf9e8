"""From Gymnasium's spaces to a `Spec`."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.config import limits
from dqn_runner.config.schema import EnvConfig
from dqn_runner.envs.actions import action_layout, axis_sizes, categories, places_in_own_order
from dqn_runner.envs.boxes import Box
from dqn_runner.envs.layers import is_a
from dqn_runner.envs.spec import ACTION_MASK, DESIRED_GOAL, MISSION, Field, Spec
from dqn_runner.errors import InputError, did_you_mean

Path = tuple[str | int, ...]

_READ_AS = {"vector": "a flat vector", "image": "an image", "codes": "a grid of categories"}


def describe(env: gym.Env, cfg: EnvConfig, notes: list[str] | None = None) -> Spec:
    """`notes` gets a sentence for each choice that the spaces left open."""
    actions = action_layout(env.action_space, cfg)
    boxes = []
    fields = []
    mask_path: Path = ()
    for path, space in leaves(env.observation_space, ()):
        name = "/".join(map(str, path)) or "obs"
        if cfg.action_mask and path[:1] == (ACTION_MASK,):
            mask_path = path[:1]
            continue
        if name == ACTION_MASK:
            name = f"obs/{name}"  # it is not obeyed, so it is an input like any other
        stack = 1 if name in (DESIRED_GOAL, MISSION) else cfg.frame_stack
        boxes += [name] * isinstance(space, spaces.Box | spaces.MultiBinary)
        field = _field(name, space, env, cfg, notes)
        fields.append(_within_limits(replace(field, path=path, stack=stack, source_dtype=str(space.dtype))))
    _check_readings(cfg, boxes)
    if not fields:
        raise InputError(f"{cfg.id} observes nothing. Give it an observation space with at least one entry.")
    if len({field.name for field in fields}) < len(fields):
        raise InputError(f"{cfg.id} has two observations whose keys join to the same name. Remove the / from its keys.")
    if cfg.action_mask:
        mask = Field(ACTION_MASK, "mask", (prod(actions.sizes),), "bool", path=mask_path)
        layout = "" if cfg.action_mask is True else cfg.action_mask
        mask = replace(mask, axes=axis_sizes(env.action_space, cfg), layout=layout)
        if own := places_in_own_order(env.action_space, actions.table):
            mask = replace(mask, source_shape=own[:1], starts=own[1])
        fields.append(mask)
    return Spec(tuple(fields), *actions, tuple(cfg.keep_info))


def leaves(space: gym.Space, path: Path) -> Iterator[tuple[Path, gym.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, child in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            yield from leaves(child, (*path, key))
    elif 0 not in (space.shape or ()):
        yield path, space


def _field(name: str, space: gym.Space, env: gym.Env, cfg: EnvConfig, notes: list[str] | None) -> Field:
    if isinstance(space, spaces.MultiBinary):
        space = spaces.Box(0, 1, space.shape, np.int8)
    if isinstance(space, spaces.Box):
        reading = cfg.read_as.get(name, "auto") if isinstance(cfg.read_as, dict) else cfg.read_as
        if (
            name != "obs"
            and isinstance(cfg.read_as, str)
            and reading in ("image", "pixels", "codes")
            and len(space.shape) < 2
        ):
            reading = "auto"  # among several fields, one word for all is about the grids
        field, doubtful = Box(name, space, env).read(reading)
        if cfg.float64 and field.kind == "vector" and space.dtype == np.float64:
            field = replace(field, dtype="float64")
        if doubtful and notes is not None:
            key = "env.read_as" if name == "obs" else f"env.read_as.{name}"
            others = " or ".join(
                f"{key}={kind}"
                for kind in _READ_AS
                if kind != field.kind and (kind != "codes" or space.dtype.kind != "f")
            )
            notes.append(f"'{name}', of shape {space.shape}, is read as {_READ_AS[field.kind]}. To choose: {others}")
        return field
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, starts = categories(space)
        shape = space.shape or ()
        return Field(name, "categorical", (len(sizes),), "int32", sizes=sizes, starts=starts, source_shape=shape)
    if isinstance(space, spaces.Text) or is_a(space, "MissionSpace"):
        return Field(name, "text", (cfg.max_words,), "int32")
    raise InputError(
        f"{cfg.id} observes a {type(space).__name__} space ({name}), which is not supported. Use env.wrappers to turn "
        "it into Box, Discrete, MultiDiscrete, MultiBinary or Text, or a Dict or Tuple of those."
    )


def _within_limits(field: Field) -> Field:
    grid = field.kind in ("image", "codes")
    size = field.stack * (sum(field.sizes) * prod(field.shape[1:]) if field.sizes else prod(field.shape))
    if size > (most := limits.IMAGE if grid else limits.VECTOR):
        raise InputError(
            f"The observation '{field.name}' comes to {size:,} inputs, with env.frame_stack and one for each category. "
            f"The limit is {most:,}. Shrink it with env.wrappers, or split a large Discrete into a MultiDiscrete."
        )
    return field


def _check_readings(cfg: EnvConfig, boxes: list[str]) -> None:
    if isinstance(cfg.read_as, dict):
        for name in cfg.read_as.keys() - set(boxes):
            hint = did_you_mean(name, boxes) or f" Its boxes are: {', '.join(boxes) or 'none'}."
            raise InputError(f"env.read_as.{name} names no Box that {cfg.id} observes.{hint}")
    elif cfg.read_as not in ("auto", "v1") and not boxes:
        raise InputError(f"env.read_as={cfg.read_as} is about a Box, and {cfg.id} observes none. Leave it out.")

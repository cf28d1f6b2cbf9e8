"""Any action space as a finite choice: its own combinations, `env.action_bins`, or the table in `env.actions`."""

import itertools
import json
from collections.abc import Iterator, Mapping
from math import prod
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.config import limits
from dqn_runner.config.schema import EnvConfig
from dqn_runner.errors import InputError, did_you_mean

_COUNTABLE = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class Layout(NamedTuple):
    """The action fields of a `Spec`."""

    sizes: tuple[int, ...]
    starts: tuple[int, ...] = (0,)
    shape: tuple[int, ...] = ()
    table: str = ""


def action_layout(space: gym.Space, cfg: EnvConfig) -> Layout:
    if cfg.actions is not None and cfg.action_bins:
        raise InputError("env.actions and env.action_bins are two ways to list the actions. Keep one.")
    if cfg.action_bins and not any(isinstance(leaf, spaces.Box) for leaf in parts_of(space)):
        raise InputError(f"env.action_bins cuts up a Box, but {cfg.id} takes {space}. Leave it out.")
    if cfg.actions is not None:
        rows = [_fitted(space, action, f"env.actions[{i}]") for i, action in enumerate(cfg.actions)]
        return Layout((len(rows),), table=json.dumps(rows))
    count = prod(len(axis) for leaf in parts_of(space) for axis in _axes(leaf, cfg))
    if count > limits.ACTIONS:
        fewer = "Lower env.action_bins, or list" if cfg.action_bins else "List"
        raise InputError(
            f"{cfg.id} has more than {limits.ACTIONS:,} combinations of actions, and each needs its own Q-value. "
            f"{fewer} those that you want in env.actions."
        )
    if isinstance(space, _COUNTABLE):
        return Layout(*categories(space), space.shape or ())
    return Layout((count,), table=json.dumps(_every(space, cfg)))


def categories(space: _COUNTABLE) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The size and the first value of each part."""
    if isinstance(space, spaces.MultiBinary):
        space = spaces.MultiDiscrete(np.full(space.shape, 2))
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(sizes).tolist()), tuple(np.ravel(space.start).tolist())


def axis_sizes(space: gym.Space, cfg: EnvConfig) -> tuple[int, ...]:
    """The number of choices on each axis, if a mask may go by those."""
    if cfg.actions is not None and not isinstance(space, _COUNTABLE):
        return ()
    sizes = tuple(len(axis) for leaf in parts_of(space) for axis in _axes(leaf, cfg))
    return sizes if len(sizes) > 1 else ()


def places_in_own_order(space: gym.Space, table: str) -> tuple[int, tuple[int, ...]] | None:
    """If the env counts its actions, and so its mask does: how many, and where each of the table's is among them."""
    if not (table and isinstance(space, _COUNTABLE)):
        return None
    sizes, starts = categories(space)
    rows = (numbers_of(thawed(row)).astype(np.int64) - starts for row in json.loads(table))
    return prod(sizes), tuple(int(np.ravel_multi_index(tuple(row), sizes)) for row in rows)


def thawed(row: Any) -> Any:
    """A new copy of a table's row, as the env takes it."""
    if not isinstance(row, dict):
        return row
    if "array" in row:
        return np.array(row["array"], row["dtype"])
    return tuple(map(thawed, row["tuple"])) if "tuple" in row else {key: thawed(item) for key, item in row["dict"]}


def numbers_of(action: Any) -> np.ndarray:
    """An action's parts, one after another."""
    if isinstance(action, Mapping | tuple):
        return np.concatenate(
            [numbers_of(part) for part in (action.values() if isinstance(action, Mapping) else action)]
        )
    return np.ravel(list(action.encode()) if isinstance(action, str) else action)


def parts_of(space: gym.Space) -> Iterator[gym.Space]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for child in space.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from parts_of(child)
    else:
        yield space


def _axes(leaf: gym.Space, cfg: EnvConfig) -> list[Any]:
    """The values that each of its numbers takes."""
    if isinstance(leaf, _COUNTABLE):
        return [range(start, start + size) for size, start in zip(*categories(leaf), strict=True)]
    bounded = isinstance(leaf, spaces.Box) and leaf.is_bounded()
    if not (isinstance(leaf, spaces.Box) and bounded and cfg.action_bins >= 2):
        kind = "continuous" if isinstance(leaf, spaces.Box) else type(leaf).__name__
        bins = "Set env.action_bins=7" if bounded else "env.action_bins needs a bounded Box"
        raise InputError(
            f"{cfg.id} has {kind} actions, {leaf}, and Q-learning chooses among a finite few. {bins}"
            f"{' for that many values on each axis, or' if bounded else ', so'} list the actions in env.actions."
        )
    axes = np.linspace(leaf.low.ravel().astype(float), leaf.high.ravel().astype(float), cfg.action_bins, axis=1)
    return [np.unique(axis if leaf.dtype.kind == "f" else axis.round()).tolist() for axis in axes]


def _every(space: gym.Space, cfg: EnvConfig) -> list[Any]:
    if isinstance(space, spaces.Dict):
        parts = itertools.product(*(_every(child, cfg) for child in space.values()))
        return [{"dict": list(zip(space, each, strict=True))} for each in parts]
    if isinstance(space, spaces.Tuple):
        return [{"tuple": each} for each in itertools.product(*(_every(child, cfg) for child in space.spaces))]
    return [_leaf(space, np.array(values)) for values in itertools.product(*_axes(space, cfg))]


def _leaf(space: gym.Space, values: np.ndarray) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(values.item())
    return {"array": values.reshape(space.shape or ()).astype(space.dtype).tolist(), "dtype": str(space.dtype)}


def _fitted(space: gym.Space, action: Any, where: str) -> Any:
    """A typed action as a table's row. None stands for a part that was left out, which is 0."""
    if isinstance(space, spaces.Dict) and isinstance(action, Mapping | None):
        for key in (action or {}).keys() - space.keys():
            hint = did_you_mean(str(key), space) or f" Its keys are {', '.join(space)}."
            raise InputError(f"{where} has the key '{key}', which the env's actions lack.{hint}")
        return {
            "dict": [(key, _fitted(part, (action or {}).get(key), f"{where}.{key}")) for key, part in space.items()]
        }
    if isinstance(space, spaces.Tuple) and (action is None or (isinstance(action, list) and len(action) == len(space))):
        parts = zip(space.spaces, action or [None] * len(space), strict=True)
        return {"tuple": [_fitted(part, each, f"{where}[{i}]") for i, (part, each) in enumerate(parts)]}
    if isinstance(space, _COUNTABLE | spaces.Box):
        values = np.zeros(space.shape or ()) if action is None else np.array(action, dtype=object)
        if values.size == prod(space.shape or ()) and all(isinstance(value, int | float) for value in values.flat):
            row = _leaf(space, values := values.astype(float))
            if (np.dtype(space.dtype).kind == "f" or (numbers_of(thawed(row)) == values.ravel()).all()) and thawed(
                row
            ) in space:
                return row
    elif (
        isinstance(action, str | int | float) and not isinstance(space, spaces.Dict | spaces.Tuple) and action in space
    ):
        return action
    shown = "left out, and so 0" if action is None else action
    raise InputError(f"{where} is {shown}, which is not in {space}. Write it as the env takes it.")

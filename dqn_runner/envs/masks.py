"""From an env's action mask, in either layout, to one flag for each of the run's actions."""

from collections.abc import Mapping
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from dqn_runner.envs.actions import numbers_of
from dqn_runner.envs.spec import ACTION_MASK, Field
from dqn_runner.errors import InputError, RunError


def read_mask(field: Field, source: Mapping[str, Any] | None, last: bool) -> np.ndarray:
    value = source.get(ACTION_MASK) if source else None
    if value is None:
        if last:
            return np.ones(field.shape, bool)
        where = "the observation" if field.path else "info"
        raise InputError(
            f"env.action_mask=true, but {where} has no 'action_mask'. "
            "Return one from reset and step, or set env.action_mask=false."
        )
    mask = _combinations(field, value) if field.axes else np.array(value, bool).ravel()
    if field.starts and mask.shape == field.source_shape:
        mask = mask[list(field.starts)]
    elif field.starts:
        raise InputError(f"The action mask has {mask.size} entries. It needs {field.source_shape[0]}, as the env has.")
    if mask.shape != field.shape:
        raise InputError(f"The action mask has {mask.size} entries. It needs {field.shape[0]}, one for each action.")
    if not np.count_nonzero(mask):
        if not last:
            raise RunError("The action mask allows no action, but the episode goes on. Allow one, or end the episode.")
        mask[:] = True
    return mask


def flags_of(value: Any) -> np.ndarray:
    """An array keeps its shape. Parts of any lengths come one after another."""
    ragged = isinstance(value, list | tuple) and len({np.shape(part) for part in value}) > 1
    if ragged or isinstance(value, Mapping):
        value = numbers_of(tuple(value) if ragged else value)
    return np.array(value, bool)


def _combinations(field: Field, value: Any) -> np.ndarray:
    """A mask has a flag for each combination, or one for each choice on each axis. Its size mostly tells which."""
    axes, flags = field.axes, flags_of(value)
    by_axis = flags.size == sum(axes) and field.layout != "combinations"
    if by_axis and flags.size == prod(axes) and not field.layout:
        in_parts = isinstance(value, Mapping | tuple) or (flags.ndim == 2 and len(flags) == len(axes))
        if not in_parts:
            raise InputError(
                f"An action mask of {flags.size} flags can be read in two ways for actions of {list(axes)}. Set "
                "env.action_mask=axes if it lists each axis's choices in turn, as sb3-contrib has it, or "
                "env.action_mask=combinations if it has one for each combination."
            )
    if by_axis:
        return reduce(np.logical_and.outer, np.split(flags.ravel(), np.cumsum(axes)[:-1])).ravel()
    if flags.size != prod(axes) or field.layout == "axes":
        sizes = {"combinations": f"{prod(axes)}, one for each action", "axes": f"{sum(axes)}, for each axis in turn"}
        wanted = sizes.get(field.layout) or ", or ".join(sizes.values())
        raise InputError(f"The action mask has {flags.size} entries. It needs {wanted}.")
    return flags.ravel()

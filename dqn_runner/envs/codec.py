"""Between an env's own observations and actions, and the arrays and indices of its `Spec`."""

import json
import re
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache, partial
from math import isfinite, prod
from typing import Any

import numpy as np

from dqn_runner.envs.actions import numbers_of, thawed
from dqn_runner.envs.masks import read_mask
from dqn_runner.envs.rows import Columns
from dqn_runner.envs.spec import ACTION_MASK, Field, Frame, Spec
from dqn_runner.errors import InputError, RunError

_WORD = re.compile(r"\w+|[^\w\s]")
_SHORT = 64  # up to this many numbers, Python checks them faster than a NumPy reduction starts


class Codec:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._readers = [(field.name, field.path, _reader(field)) for field in spec.inputs]
        self._mask = spec.field(ACTION_MASK)
        first = spec.fields[0]
        plain = len(spec.fields) == 1 and first.kind == "vector" and first.shape[0] <= _SHORT
        self._plain = (
            (first.name, np.dtype(first.dtype), first.shape) if plain and not (first.path or first.starts) else None
        )
        self._columns = Columns.of(spec) if spec.columns else None
        self._num_actions = spec.num_actions
        self._table: list[Any] = json.loads(spec.action_table or "[]")
        self._start = None if spec.action_shape or self._table else spec.action_starts[0]
        # `action`, for an index that is known to be one. For `Discrete` it runs no Python.
        self.sound_action = self.action if self._start is None else self._start.__add__

    def encode(self, obs: Any, info: Mapping[str, Any] | None = None, last: bool = False) -> Frame:
        """The frame may hold the env's own array. `last` says that it ends an episode, and so needs no action mask."""
        if self._plain and type(obs) is np.ndarray:  # most envs, at each step
            name, dtype, shape = self._plain
            if obs.dtype is dtype and obs.shape == shape and isfinite(sum(obs.tolist())):
                return {name: obs}
        if self._columns:
            obs = self._columns.observation(obs)
        frame = {}
        for name, path, read in self._readers:
            value = obs
            for key in path:
                try:
                    value = value[key]
                except (LookupError, TypeError):
                    raise InputError(f"The observation lacks '{name}', which its space declares.") from None
            frame[name] = read(value)
        if self._mask is not None:
            frame[ACTION_MASK] = read_mask(self._mask, obs if self._mask.path else info, last)
        return frame

    def action(self, index: int) -> Any:
        """The action as the env takes it."""
        if not 0 <= index < self._num_actions:
            raise ValueError(f"action index {index} is not one of the env's {self._num_actions} actions")
        if self._start is not None:
            return self._start + int(index)
        if self._table:
            return thawed(self._table[index])
        spec = self.spec
        return np.add(np.unravel_index(index, spec.action_sizes), spec.action_starts).reshape(spec.action_shape)

    def action_index(self, action: Any) -> int:
        spec = self.spec
        parts = numbers_of(action)
        if self._table:
            rows = self._table_numbers
            if len(parts) == rows.shape[1] and (same := np.isclose(rows, parts, atol=1e-6).all(axis=1)).any():
                return int(same.argmax())
        elif len(parts) == len(spec.action_sizes):
            parts = parts - np.array(spec.action_starts)
            if ((parts >= 0) & (parts < spec.action_sizes) & (parts % 1 == 0)).all():
                return int(np.ravel_multi_index(tuple(parts.astype(np.int64)), spec.action_sizes))
        raise ValueError(f"{numbers_of(action).tolist()} is not one of the env's {self._num_actions} actions")

    @cached_property
    def _table_numbers(self) -> np.ndarray:
        return np.array([numbers_of(thawed(row)) for row in self._table], float)


def decode(field: Field, batch: np.ndarray) -> np.ndarray:
    """Rows of `(n, *field.shape)`, laid out as the env gives them."""
    if field.channels_last:
        batch = np.moveaxis(batch.reshape(len(batch), field.frames or 1, -1, *field.shape[1:]), 2, -1)
    if field.starts:
        batch = batch + np.array(field.starts)
    return batch.reshape(len(batch), *field.source_shape)


def tokenize(text: str, words: int) -> np.ndarray:
    """A positive hash for each lower-cased word or punctuation mark, then zeros, `words` numbers in all."""
    return _tokens(text, words).copy()


@lru_cache(maxsize=4096)
def _tokens(text: str, words: int) -> np.ndarray:
    found = _WORD.findall(text.lower())
    if len(found) > words:
        raise InputError(
            f"The text {text[:40]!r} has {len(found)} words, but env.max_words={words}. Raise env.max_words."
        )
    tokens = np.zeros(words, np.int32)
    tokens[: len(found)] = [zlib.crc32(word.encode()) & 0x7FFFFFFF or 1 for word in found]
    return tokens


def _reader(field: Field) -> Callable[[Any], np.ndarray]:
    if field.kind == "text":
        return partial(tokenize, words=field.shape[0])
    return _category_reader(field) if field.kind == "categorical" else _number_reader(field)


def _number_reader(field: Field) -> Callable[[Any], np.ndarray]:
    dtype, shape, source, channels_last = np.dtype(field.dtype), field.shape, field.source_shape, field.channels_last
    floats, codes = dtype.kind == "f", field.kind == "codes"
    short = len(shape) == 1 and shape[0] <= _SHORT
    sizes = np.reshape(field.sizes, (-1, 1, 1))

    def read(value: Any) -> np.ndarray:
        if floats or (getattr(value, "dtype", None) is dtype and not field.starts):
            array = np.array(value, dtype, order="C")
        else:
            array = _whole_numbers(field, value, dtype, *field.starts)
        if array.shape != source and (field.kind != "vector" or array.size != prod(shape)):
            raise _wrong_shape(field, array)
        if channels_last:
            array = np.ascontiguousarray(array.transpose((0, 3, 1, 2) if field.frames else (2, 0, 1)))
        if array.shape != shape:
            array = array.reshape(shape)
        if floats and not (isfinite(sum(array.tolist())) if short else np.isfinite(array).all()):
            raise RunError(f"The observation '{field.name}' holds NaN or infinity.")
        if codes and (array >= sizes).any():
            raise RunError(
                f"The observation '{field.name}' holds {np.max(value)}, which is outside the range of its codes. "
                "Correct its space, or set env.read_as=image."
            )
        return array

    return read


def _whole_numbers(field: Field, value: Any, dtype: np.dtype, start: int = 0) -> np.ndarray:
    """A cast would cut 0.7 to 0 and wrap 300 to 44, and the run would go on."""
    given = np.asarray(value)
    shifted = np.subtract(given, start, dtype=float) if start else given
    with np.errstate(invalid="ignore"):
        array = shifted.astype(dtype, order="C")
    if not (kept := array == shifted).all():
        kind = f"codes from {start}" if field.sizes else f"whole numbers of dtype {dtype}"
        raise InputError(
            f"The observation '{field.name}' holds {given[~kept].flat[0]:g}, of dtype {given.dtype}, but its space "
            f"declares {kind}. Make the observation space say what the env returns."
        )
    return array


def _category_reader(field: Field) -> Callable[[Any], np.ndarray]:
    starts = field.starts or (0,) * len(field.sizes)

    def read(value: Any) -> np.ndarray:
        values = [value] if type(value) is int else np.ravel(value).tolist()
        if len(values) != len(starts):
            raise _wrong_shape(field, value)
        for i, size in enumerate(field.sizes):
            values[i] -= starts[i]
            if not 0 <= values[i] < size or values[i] % 1:
                raise RunError(f"The observation '{field.name}' is {value}, which is outside its space.")
        return np.array(values, field.dtype)

    return read


def _wrong_shape(field: Field, value: Any) -> InputError:
    return InputError(
        f"The observation '{field.name}' has shape {np.shape(value)}, but its space declares {field.source_shape}."
    )

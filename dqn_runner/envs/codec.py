"""Between an env's own observations and actions, and the arrays and indices of its `Spec`."""

import re
import zlib
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from math import isfinite, prod
from typing import Any

import numpy as np

from dqn_runner.envs.spec import ACTION_MASK, Field, Frame, Spec
from dqn_runner.errors import InputError, RunError

_WORD = re.compile(r"\w+|[^\w\s]")
_SHORT = 64  # up to this many numbers, Python checks them faster than a NumPy reduction starts


class Codec:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._readers = [(field.name, field.path, _reader(field)) for field in spec.inputs]
        self._mask = spec.field(ACTION_MASK)
        self._num_actions = spec.num_actions
        self._start = None if spec.action_shape else spec.action_starts[0]

    def encode(self, obs: Any, info: Mapping[str, Any] | None = None, last: bool = False) -> Frame:
        """A copy of the observation. `last` says that it ends an episode, and so needs no action mask."""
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
            frame[ACTION_MASK] = _read_mask(self._mask, obs if self._mask.path else info, last)
        return frame

    def action(self, index: int) -> Any:
        """The action as the env takes it."""
        if not 0 <= index < self._num_actions:
            raise ValueError(f"action index {index} is not one of the env's {self._num_actions} actions")
        if self._start is not None:
            return self._start + int(index)
        spec = self.spec
        return np.add(np.unravel_index(index, spec.action_sizes), spec.action_starts).reshape(spec.action_shape)

    def action_index(self, action: Any) -> int:
        spec = self.spec
        parts = np.ravel(action)
        if len(parts) == len(spec.action_sizes):
            parts = parts - np.array(spec.action_starts)
            if ((parts >= 0) & (parts < spec.action_sizes) & (parts % 1 == 0)).all():
                return int(np.ravel_multi_index(tuple(parts.astype(np.int64)), spec.action_sizes))
        raise ValueError(f"{np.asarray(action).tolist()} is not one of the env's {self._num_actions} actions")


def decode(field: Field, batch: np.ndarray) -> np.ndarray:
    """Rows of `(n, *field.shape)`, laid out as the env gives them."""
    if field.channels_last:
        batch = np.moveaxis(batch, 1, -1)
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
    floats = dtype.kind == "f"
    short = len(shape) == 1 and shape[0] <= _SHORT

    def read(value: Any) -> np.ndarray:
        array = np.array(value, dtype, order="C")
        if array.shape != source and (field.kind != "vector" or array.size != prod(shape)):
            raise _wrong_shape(field, array)
        if channels_last:
            array = np.ascontiguousarray(array.transpose(2, 0, 1))
        elif array.shape != shape:
            array = array.reshape(shape)
        if floats and not (isfinite(sum(array.tolist())) if short else np.isfinite(array).all()):
            raise RunError(f"The observation '{field.name}' holds NaN or infinity.")
        return array

    return read


def _category_reader(field: Field) -> Callable[[Any], np.ndarray]:
    starts = field.starts or (0,) * len(field.sizes)

    def read(value: Any) -> np.ndarray:
        values = [value] if type(value) is int else np.ravel(value).tolist()
        if len(values) != len(starts):
            raise _wrong_shape(field, value)
        for i, size in enumerate(field.sizes):
            values[i] -= starts[i]
            if not 0 <= values[i] < size:
                raise RunError(f"The observation '{field.name}' is {value}, which is outside its space.")
        return np.array(values, field.dtype)

    return read


def _wrong_shape(field: Field, value: Any) -> InputError:
    return InputError(
        f"The observation '{field.name}' has shape {np.shape(value)}, but its space declares {field.source_shape}."
    )


def _read_mask(field: Field, source: Mapping[str, Any] | None, last: bool) -> np.ndarray:
    value = source.get(ACTION_MASK) if source else None
    if value is None:
        if last:
            return np.ones(field.shape, bool)
        where = "the observation" if field.path else "info"
        raise InputError(
            f"env.action_mask=true, but {where} has no 'action_mask'. "
            "Return one from reset and step, or set env.action_mask=false."
        )
    mask = np.array(value, bool).ravel()
    if mask.shape != field.shape:
        raise InputError(f"The action mask has {mask.size} entries. It needs {field.shape[0]}, one for each action.")
    if not np.count_nonzero(mask):
        if not last:
            raise RunError("The action mask allows no action, but the episode goes on. Allow one, or end the episode.")
        mask[:] = True
    return mask

"""`Codec` for every env at once."""

from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from dqn_runner.envs.codec import Codec, tokenize
from dqn_runner.envs.spec import ACTION_MASK, Field, Frame
from dqn_runner.envs.vector.driver import Driver, Info, as_arrays, info_of, map_leaves, row_of
from dqn_runner.errors import InputError, RunnerError


class BatchCodec:
    def __init__(self, codec: Codec, driver: Driver) -> None:
        self._codec, self._driver, spec = codec, driver, codec.spec
        space = driver.env.single_action_space
        self._table = _stacked(space, [codec.action(index) for index in range(spec.num_actions)])

    def actions(self, indices: np.ndarray) -> Any:
        """As the env takes them."""
        return row_of(self._table, indices)

    def encode(self, obs: Any, info: Info, last: np.ndarray, envs: Any = slice(None)) -> Frame:
        """The frames of `envs`. They may be the env's own arrays. `last` says which need no action mask.

        Only a sound batch in the space's own terms is read at once. Any other goes through `Codec` env by env, which
        accepts what it would from a single env, and names the fault otherwise.
        """
        try:
            return {field.name: self._read(field, obs, info, last, envs) for field in self._codec.spec.fields}
        except (LookupError, TypeError, ValueError, RunnerError):
            frames = [self._encode_one(obs, info, last, env) for env in np.arange(self._driver.num_envs)[envs]]
            return {name: np.stack([frame[name] for frame in frames]) for name in frames[0]}

    def _encode_one(self, obs: Any, info: Info, last: np.ndarray, env: int) -> Frame:
        def check_rows(leaf: Any) -> None:
            if np.shape(leaf)[:1] != (self._driver.num_envs,):
                raise InputError(f"Its observations have shape {np.shape(leaf)}. They need one row for each env.")

        map_leaves(check_rows, obs)
        try:
            return self._codec.encode(row_of(obs, env), info_of(info, env), last[env])
        except RunnerError as error:
            raise type(error)(f"In its env {env}: {error}") from error

    def _read(self, field: Field, obs: Any, info: Info, last: np.ndarray, envs: Any) -> np.ndarray:
        given = obs if field.path or field.kind != "mask" else as_arrays(info[ACTION_MASK])
        for key in field.path:
            given = given[key]
        given = np.asarray(given)
        _require(given.shape[:1] == last.shape)
        given = given[envs]
        if field.kind == "text":
            return np.array([tokenize(text, field.shape[0]) for text in given])
        if field.kind == "mask":
            _require(
                not field.axes
                or field.layout == "combinations"
                or (not field.layout and sum(field.axes) != prod(field.axes))
            )
            mask = given.astype(bool).reshape(len(given), *(field.source_shape or field.shape))
            mask = mask[:, list(field.starts)] if field.starts else mask
            empty = ~mask.any(axis=1)
            _require(not (empty & ~last[envs]).any())
            return mask | empty[:, None]
        _require(given.shape[1:] == field.source_shape)
        if field.channels_last:
            given = np.moveaxis(given, -1, -3)
        given = given.reshape(len(given), *field.shape)
        if field.starts:
            given = given.astype(np.int64, casting="same_kind") - np.array(field.starts)
        frames = given.astype(field.dtype, casting="same_kind", copy=False)
        _require(np.isfinite(frames).all() if frames.dtype.kind == "f" else frames is given or (frames == given).all())
        if field.sizes:
            _require(((frames >= 0) & (np.moveaxis(np.moveaxis(frames, 1, -1) < field.sizes, -1, 1))).all())
        return frames


def _require(condition: Any) -> None:
    if not condition:
        raise ValueError


def _stacked(space: Space, actions: list[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stacked(part, [action[key] for action in actions]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked(part, [action[i] for action in actions]) for i, part in enumerate(space))
    return np.array(actions, space.dtype)

"""What a `Box` of numbers is: a vector or a table, an image, or a grid of codes."""

from collections.abc import Iterator
from math import prod
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from dqn_runner.config import limits
from dqn_runner.envs.actions import parts_of
from dqn_runner.envs.layers import is_a, single_layers
from dqn_runner.envs.spec import Field
from dqn_runner.errors import InputError

MIN_IMAGE_SIDE = 6  # a smaller one is read as a vector
MOST_CODES = 32  # whole numbers with no more values than this are categories, not amounts

_UNBOUNDED = 1e30  # envs often write the largest float for "no bound"
_MINIGRID_SIZES = (11, 6, 4)  # objects, colours, and door states or the agent's direction
_MINIGRID_SMALLEST_PICTURE = 24  # its RGB wrappers draw 8 pixels a cell, and 3 cells or more
# Each of these is stored as a dtype that PyTorch can compute with on every device.
_STORED_AS = {"float64": "float32", "bool": "uint8", "uint16": "int32", "uint32": "int64", "uint64": "int64"}


class Box:
    """One leaf of an observation space, with what the env's inner layers tell of where it came from."""

    def __init__(self, name: str, space: spaces.Box, env: gym.Env) -> None:
        self.name, self.space, self._layers = name, space, single_layers(env)
        self.source = tuple(int(side) for side in space.shape)
        self.dtype = _STORED_AS.get(str(space.dtype), str(space.dtype))
        self.low, self.high = float(space.low.min()), float(space.high.max())
        self.whole, self.bytes = space.dtype.kind in "iub", (self.low, self.high) == (0, 255)
        inner = [leaf for layer in self._layers[1:] for leaf in _boxes(layer.observation_space)]
        stacked = any(isinstance(layer, gym.wrappers.FrameStackObservation) for layer in self._layers)
        self._stacked = len(self.source) == 4 or (stacked and any(leaf.shape == self.source[1:] for leaf in inner))
        self.frame = self.source[1:] if self._stacked else self.source
        self._was_picture = any(_is_picture(leaf) and set(_planes(leaf.shape)[1:]) <= set(self.frame) for leaf in inner)

    def read(self, reading: str) -> tuple[Field, bool]:
        """The field, and whether the space left room for doubt."""
        if reading == "v1":
            return self._as_version_1(), False
        doubtful = False
        if reading == "auto":
            reading, doubtful = self._guess()
        elif reading != "vector" and len(self.frame) not in ((1, 2, 3) if reading == "codes" else (2, 3)):
            raise InputError(f"env.read_as={reading} needs a grid, but '{self.name}' is {self.source}. Use vector.")
        if reading == "vector":
            return self._vector(self.bytes and self.dtype == "uint8" and not self._from_minigrid()), doubtful
        if reading == "codes":
            return self._codes(), doubtful
        scale = 255.0 if reading == "pixels" else self.high if self.whole and 255 < self.high < 2**17 else 1.0
        return self._grid("image", scale=scale), doubtful

    def _guess(self) -> tuple[str, bool]:
        if len(self.frame) not in (2, 3):
            return "vector", len(self.frame) > 3
        if self._is_minigrid_view():
            return "codes", False
        if self.whole and 2 < self.high - self.low + 1 <= MOST_CODES:
            return "codes", True
        if min(_planes(self.frame)[1:]) < MIN_IMAGE_SIDE:
            return "vector", False
        if self._from_minigrid():
            return "image", False
        uniform = (
            np.ptp(self.space.low.astype(float).clip(-1e30))
            == np.ptp(self.space.high.astype(float).clip(max=1e30))
            == 0
        )
        if self.bytes and uniform:
            return "pixels", not self.whole and not self._was_picture
        if self._was_picture or (self.whole and (self.low, self.high) == (0, 1)):
            return "image", False
        planes = len(self.frame) == 3 or (
            uniform and self.low == 0 and (self.high == 1 or (self.dtype == "int32" and self.high == 65535))
        )
        return "image" if planes else "vector", True

    def _from_minigrid(self) -> bool:
        """Its wrappers declare bytes up to 255 for codes and for one-hot vectors, too."""
        base = self._layers[-1]
        pictures = (leaf for layer in self._layers for leaf in _boxes(layer.observation_space) if _is_picture(leaf))
        drawn = any(
            leaf.shape[-3:] != (base.width, base.height, 3)
            and leaf.shape[-1] == 3
            and min(leaf.shape[-3:-1]) >= _MINIGRID_SMALLEST_PICTURE
            for leaf in (pictures if is_a(base, "MiniGridEnv") else ())
        )
        return is_a(base, "MiniGridEnv") and not drawn

    def _is_minigrid_view(self) -> bool:
        return self._from_minigrid() and self.bytes and self.space.dtype == np.uint8 and self.frame[2:] == (3,)

    def _vector(self, pixels: bool) -> Field:
        if (size := prod(self.source)) > limits.VECTOR:
            raise InputError(
                f"The observation '{self.name}' has {size:,} numbers, and a vector may have {limits.VECTOR:,}. "
                "If it is an image, set env.read_as=image; if not, shrink it with env.wrappers."
            )
        low, high = _bounds(self.space.low), _bounds(self.space.high)
        scale = 255.0 if pixels else 1.0
        return Field(
            self.name, "vector", (size,), self.dtype, scale=scale, low=low, high=high, source_shape=self.source
        )

    def _codes(self) -> Field:
        if self._is_minigrid_view():
            return self._grid("codes", last=True, sizes=_MINIGRID_SIZES * (self.source[0] if self._stacked else 1))
        if not (abs(self.low) < 2**31 and self.high - self.low < limits.VECTOR):
            raise InputError(f"env.read_as=codes needs bounds, but '{self.name}' is {self.space}. Declare narrow ones.")
        size, start = int(self.high - self.low) + 1, int(self.low)
        if len(self.frame) == 1:
            count = prod(self.source)
            sizes, starts = (size,) * count, (start,) * count
            return Field(
                self.name, "categorical", (count,), "int32", sizes=sizes, starts=starts, source_shape=self.source
            )
        channels = prod(self.source) // prod(_planes(self.frame)[1:])
        dtype = "uint8" if size <= 256 else "int32"
        return self._grid("codes", dtype=dtype, sizes=(size,) * channels, starts=(start,) if start else ())

    def _grid(self, kind: Any, last: bool | None = None, dtype: str | None = None, **details: Any) -> Field:
        last = last or (len(self.frame) == 3 and _has_channels_last(self.frame))
        channels, *sides = (self.frame[2], *self.frame[:2]) if last else _planes(self.frame)
        frames = self.source[0] if self._stacked else 0
        layout: dict[str, Any] = {"source_shape": self.source, "channels_last": last, "frames": frames, "padded": True}
        return Field(self.name, kind, (channels * (frames or 1), *sides), dtype or self.dtype, **layout, **details)

    def _as_version_1(self) -> Field:
        """Runs that were saved with these rules keep them, as their weights fit nothing else."""
        source, base = self.source, self._layers[-1]
        if is_a(base, "MiniGridEnv") and self.space.dtype == np.uint8 and source[2:] == (3,):
            view = source[:2] == (base.width, base.height) or max(source) < _MINIGRID_SMALLEST_PICTURE
        else:
            view = False
        last = view or (len(source) == 3 and _has_channels_last(source))
        shape = (source[2], *source[:2]) if last else (1, *source) if len(source) == 2 else source
        layout: dict[str, Any] = {"source_shape": source, "channels_last": last}
        if view:
            return Field(self.name, "codes", shape, self.dtype, sizes=_MINIGRID_SIZES, **layout)
        if len(shape) == 3 and min(shape[1:]) >= MIN_IMAGE_SIDE:
            return Field(self.name, "image", shape, self.dtype, scale=255.0 if self.bytes else 1.0, **layout)
        return self._vector(self.bytes and self.dtype == "uint8")


def _boxes(space: gym.Space) -> Iterator[spaces.Box]:
    return (part for part in parts_of(space) if isinstance(part, spaces.Box) and 0 not in part.shape)


def _is_picture(space: spaces.Box) -> bool:
    large = len(space.shape) in (2, 3) and min(_planes(space.shape)[1:]) >= MIN_IMAGE_SIDE
    return large and space.low.min() == 0 and space.high.max() == 255


def _planes(shape: tuple[int, ...]) -> tuple[int, ...]:
    """As channels, height and width."""
    return (1, *shape) if len(shape) == 2 else (shape[2], *shape[:2]) if _has_channels_last(shape) else shape


def _has_channels_last(shape: tuple[int, ...]) -> bool:
    """Two equal neighbours are the height and width. Failing that, the channels are the shorter end."""
    first, middle, last = shape
    return first == middle or (middle != last and last < first)


def _bounds(values: np.ndarray) -> tuple[float | None, ...]:
    return tuple(float(value) if abs(value) < _UNBOUNDED else None for value in values.ravel().tolist())

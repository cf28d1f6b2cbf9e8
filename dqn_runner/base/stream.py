"""A random stream for tensors, apart from every other."""

import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

_STREAMS: "weakref.WeakValueDictionary[int, Stream]" = weakref.WeakValueDictionary()
_KEYS = itertools.count()


class Stream:
    """The run seeds it, and checkpoints save it. Its numbers are the same on every device.

    A copy of a module shares the original's stream, so the target network draws from it too.
    """

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self._key = torch.tensor(key := next(_KEYS))
        _STREAMS[key] = self

    def uniform(self, *shape: int, device: torch.device | None = None) -> Tensor:
        """Floats in [0, 1)."""
        return self._draw("random", shape, device)

    def normal(self, *shape: int, device: torch.device | None = None) -> Tensor:
        return self._draw("standard_normal", shape, device)

    def numbers(self, method: str, shape: Sequence[int]) -> np.ndarray:
        return getattr(self.rng, method)(tuple(shape), np.float32)

    def _draw(self, method: str, shape: Sequence[int], device: torch.device | None) -> Tensor:
        device = device or torch.device("cpu")
        if torch.compiler.is_compiling():
            return _draw_in_graph(self._key, method, shape, device)
        return _SOURCES[-1](self, method, shape, device)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Stream":
        return self


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    if device.type == "cuda":  # from pinned memory, the copy does not wait for the work that is queued
        return tensor.pin_memory().to(device, non_blocking=True)
    if device.type == "cpu":
        return tensor
    return (tensor.float() if tensor.dtype is torch.float64 else tensor).to(device)  # MPS has no float64


Source = Callable[[Stream, str, Sequence[int], torch.device], Tensor]
_SOURCES: list[Source] = [lambda stream, method, shape, device: to_device(stream.numbers(method, shape), device)]


@contextmanager
def drawing_from(source: Source) -> Iterator[None]:
    """Inside, every stream's tensors come from `source`. A CUDA graph takes its random numbers as inputs this way."""
    _SOURCES.append(source)
    try:
        yield
    finally:
        _SOURCES.pop()


# `torch.compile` traces no generator, so there a draw is an opaque operator. Claiming to change the key keeps the
# draws in their order, and keeps two of one shape from being merged.
@torch.library.custom_op("dqn_runner::draw", mutates_args=("key",), tags=(torch.Tag.cudagraph_unsafe,))
def _draw_in_graph(key: Tensor, method: str, shape: Sequence[int], device: torch.device) -> Tensor:
    return _SOURCES[-1](_STREAMS[int(key)], method, shape, device).clone()


@_draw_in_graph.register_fake
def _(key: Tensor, method: str, shape: Sequence[int], device: torch.device) -> Tensor:
    return torch.empty(shape, device=device)

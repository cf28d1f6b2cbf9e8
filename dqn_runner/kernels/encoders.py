"""From stored observations to the features of the built-in encoder, in NumPy."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from torch import nn

from dqn_runner.envs.spec import Field, Observations
from dqn_runner.kernels import convolutions
from dqn_runner.kernels.convolutions import Convolutions
from dqn_runner.kernels.scales import standardise
from dqn_runner.networks.encoders import Encoder, ImageEncoder, Ngrams
from dqn_runner.networks.inputs import StandardisedInput, VectorInput, one_hot_offsets
from dqn_runner.networks.weights import Weights
from dqn_runner.system.compiling import kernel


def obstacle(encoder: nn.Module) -> str | None:
    """What keeps this encoder in PyTorch, if anything does."""
    if not isinstance(encoder, Encoder):
        return "your encoder"
    if "gru" in encoder.choices:
        return "the encoder, whose GRU reads text"
    for field, part, choice in zip(encoder.fields, encoder.parts, encoder.choices, strict=True):
        if isinstance(part, ImageEncoder) and not convolutions.supports(field, part):
            return f"the {choice} encoder, which pads"
    return None


class KernelEncoder:
    """`prepare` does all that needs no weights, so passes over the same observations can share its result."""

    def __init__(self, encoder: Encoder, weights: Weights) -> None:
        self._parts = [
            Convolutions(field, part, weights) if isinstance(part, ImageEncoder) else None
            for field, part in zip(encoder.fields, encoder.parts, strict=True)
        ]
        self._readers = [
            (field.name, part.prepare if part else _flattener(field, source))
            for field, source, part in zip(encoder.fields, encoder.inputs, self._parts, strict=True)
        ]
        self.has_weights = any(self._parts)
        self._only = self._readers[0] if len(self._readers) == 1 else None

    def prepare(self, obs: Observations, rows: slice | None = None) -> Any:
        if self._only:
            name, read = self._only
            only = read(obs[name] if rows is None else obs[name][rows])
            return [only] if self.has_weights else only
        parts = [read(obs[name] if rows is None else obs[name][rows]) for name, read in self._readers]
        return parts if self.has_weights else np.concatenate(parts, axis=1)

    def forward(self, prepared: Any) -> tuple[np.ndarray, Any]:
        """The features, and a tape for `backward`. Without weights, the features are what was prepared."""
        passes = [part.forward(x) if part else (x, None) for part, x in zip(self._parts, prepared, strict=True)]
        features = passes[0][0] if len(passes) == 1 else np.concatenate([x for x, _ in passes], axis=1)
        return features, (prepared, passes)

    def backward(self, tape: Any, delta: np.ndarray, gradient: np.ndarray) -> None:
        prepared, passes = tape
        ends = accumulate(features.shape[1] for features, _ in passes)
        for part, patches, (features, kept), end in zip(self._parts, prepared, passes, ends, strict=True):
            if part:
                part.backward(patches, kept, delta[:, end - features.shape[1] : end], gradient)


def _flattener(field: Field, source: nn.Module) -> Callable[[np.ndarray], np.ndarray]:
    """What `source` and `nn.Flatten` do."""

    def flat(stored: np.ndarray) -> np.ndarray:
        return stored.reshape(len(stored), -1)

    def as_floats(stored: np.ndarray) -> np.ndarray:
        return flat(stored).astype(np.float32, order="C", copy=False)

    if isinstance(source, StandardisedInput):
        fit = [each.numpy() for each in (source.mean, source.rest, source.gain, source.curve)]  # views, which follow it

        def standardised(stored: np.ndarray) -> np.ndarray:
            rows = stored.reshape(-1, field.shape[0])
            standardise(rows, *fit, x := np.empty(rows.shape, np.float32))
            return x.reshape(len(stored), -1)

        return standardised
    if isinstance(source, VectorInput):
        scale, shift = source.scale.numpy(), source.shift.numpy()
        if (scale == 1).all() and not shift.any():
            return flat if field.dtype == "float32" else as_floats
        return lambda stored: as_floats(stored) * scale + shift
    if field.kind == "text":
        return lambda stored: _ngrams(flat(stored).astype(np.int64))
    if field.kind == "image":
        return lambda stored: as_floats(stored) * np.float32(1 / field.scale)
    offsets, area = one_hot_offsets(field), int(np.prod(field.shape[1:]))
    starts = (offsets[:-1, None] * area + np.arange(area)).ravel()
    return lambda stored: _one_hot(flat(stored).astype(np.int64), starts, area, int(offsets[-1]) * area)


def _ngrams(words: np.ndarray) -> np.ndarray:
    """Many envs have one text throughout."""
    if (words == words[0]).all():
        return _ngrams_of(words[0].tobytes()).repeat(len(words), axis=0)
    return _hot_ngrams(words)


@lru_cache(maxsize=1024)
def _ngrams_of(words: bytes) -> np.ndarray:
    return _hot_ngrams(np.frombuffer(words, np.int64)[None])


def _hot_ngrams(words: np.ndarray) -> np.ndarray:
    hot = np.zeros((len(words), Ngrams.SIZE + 1), np.float32)
    np.put_along_axis(hot, Ngrams.places(words), 1, axis=1)
    return hot[:, 1:].copy()


@kernel
def _one_hot(codes: np.ndarray, starts: np.ndarray, step: int, size: int) -> np.ndarray:
    hot = np.zeros((len(codes), size), np.float32)
    for b in range(len(codes)):
        for i in range(len(starts)):
            hot[b, starts[i] + codes[b, i] * step] = 1
    return hot

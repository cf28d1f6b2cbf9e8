"""From stored observations to floats. Frames stay in their own dtype until they are on the device."""

from math import prod
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dqn_runner.envs.spec import Field

Scaling = bool | Literal["normalize"]
"""How vectors are scaled: not at all, by their bounds, or by running statistics."""


def affine(field: Field, rescale: bool) -> tuple[np.ndarray, np.ndarray]:
    """The scale and the shift of each number of a flattened, stacked vector or image."""
    size = prod(field.shape)
    scale, shift = np.full(size, 1 / field.scale, np.float32), np.zeros(size, np.float32)
    if rescale:
        for i, (low, high) in enumerate(zip(field.low, field.high, strict=True)):
            if low is not None and high is not None and 0 < high - low < 1e6:
                scale[i], shift[i] = 2 / (high - low), -(high + low) / (high - low)
    return np.tile(scale, field.stack), np.tile(shift, field.stack)


def one_hot_offsets(field: Field) -> np.ndarray:
    """Where each category's block starts in a one-hot vector, and at the end its length."""
    return np.cumsum([0, *field.sizes * field.stack])


class Input(nn.Module):
    """One field as floats of `(batch, *shape)`. Stacked frames become more entries, or more channels."""

    shape: tuple[int, ...]

    def floats(self, stored: Tensor) -> Tensor:
        """What `forward` gives, unless a fast path has left the conversion to a later layer."""
        return self(stored)


class VectorInput(Input):
    scale: Tensor
    shift: Tensor

    def __init__(self, field: Field, rescale: bool) -> None:
        super().__init__()
        self.shape = (field.stack * prod(field.shape),)
        for name, values in zip(("scale", "shift"), affine(field, rescale), strict=True):
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.shift, values.flatten(1).float(), self.scale)


class StandardisedInput(Input):
    """(x − mean) / deviation, within ±`CLIP`. A number that has never varied is only shifted.

    Copies of a network share this module, so that targets and perturbed policies see the same inputs.
    """

    CLIP = 10.0
    count: Tensor
    mean: Tensor
    deviation: Tensor
    gain: Tensor

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.name, self.shape = field.name, (field.stack * prod(field.shape),)
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        for name, value in (("mean", 0.0), ("deviation", 0.0), ("gain", 1.0)):
            self.register_buffer(name, torch.full(field.shape, value))

    def forward(self, values: Tensor) -> Tensor:
        return ((values.float() - self.mean) * self.gain).clamp_(-self.CLIP, self.CLIP).flatten(1)

    def update(self, rows: np.ndarray) -> None:
        """Merge in `(n, size)` observations (Chan et al., 1979)."""
        mean, deviation = (each.cpu().numpy().astype(float) for each in (self.mean, self.deviation))
        rows, share = rows.astype(np.float32).astype(float), len(rows) / (int(self.count) + len(rows))
        shift = rows.mean(axis=0) - mean
        deviation = np.sqrt((1 - share) * (deviation**2 + share * shift**2) + share * rows.var(axis=0))
        gain = 1 / np.where(deviation > 1e-30, deviation, 1)
        for buffer, value in ((self.mean, mean + share * shift), (self.deviation, deviation), (self.gain, gain)):
            buffer.copy_(torch.from_numpy(value.astype(np.float32)))
        self.count += len(rows)

    def __deepcopy__(self, memo: dict[int, Any]) -> "StandardisedInput":
        return self


class OneHotInput(Input):
    """Categories, or a grid of them."""

    offsets: Tensor

    def __init__(self, field: Field) -> None:
        super().__init__()
        offsets = one_hot_offsets(field)
        self.shape = (int(offsets[-1]), *field.shape[1:])
        self.register_buffer("offsets", torch.tensor(offsets[:-1]), persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        places = codes.flatten(1, 2).movedim(1, -1).long() + self.offsets
        hot = torch.zeros(*places.shape[:-1], self.shape[0], device=codes.device)
        return hot.scatter_(-1, places, 1.0).movedim(-1, 1)


class ImageInput(Input):
    """Channels-last in memory, which is what convolutions are fastest on, but for Apple's GPUs."""

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.shape, self.scale = (field.stack * field.shape[0], *field.shape[1:]), 1 / field.scale

    def forward(self, frames: Tensor) -> Tensor:
        layout = torch.contiguous_format if frames.device.type == "mps" else torch.channels_last
        images = frames.flatten(1, 2).to(torch.float32, memory_format=layout, copy=True)
        return images.mul_(self.scale)


class TextInput(Input):
    """Word hashes stay integers."""

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.shape = (field.stack * field.shape[0],)

    def forward(self, words: Tensor) -> Tensor:
        return words.flatten(1).long()


def make_input(field: Field, rescale: Scaling) -> Input:
    if field.kind == "vector":
        return StandardisedInput(field) if rescale == "normalize" else VectorInput(field, bool(rescale))
    if field.kind == "image":
        return ImageInput(field)
    return TextInput(field) if field.kind == "text" else OneHotInput(field)

"""From stored observations to floats. Frames stay in their own dtype until they are on the device."""

from math import prod
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from dqn_runner.envs.spec import Field
from dqn_runner.networks.scales import compress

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
    """(x − centre) / scale, with a logarithm's tails. A number that has never varied is only shifted.

    Copies of a network share this module, so that targets and perturbed policies see the same inputs.
    """

    KNEE = 3.0
    count: Tensor
    mean: Tensor
    rest: Tensor  # what float32 rounds off the centre
    deviation: Tensor
    gain: Tensor
    curve: Tensor  # the knee, and the tail

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.name, self.shape = field.name, (field.stack * prod(field.shape),)
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        for name, value in (("mean", 0.0), ("rest", 0.0), ("deviation", 0.0), ("gain", 1.0)):
            self.register_buffer(name, torch.full(field.shape, value))
        self.register_buffer("curve", torch.full((2,), self.KNEE))

    def forward(self, values: Tensor) -> Tensor:
        """A wide number, such as a time, is centred before it is rounded."""
        wide = values.dtype in (torch.float64, torch.int64, torch.int32) and values.device.type != "mps"
        centred = (values.double() if wide else values.float()) - self.mean - self.rest
        return compress(centred.float() * self.gain, *self.curve.unbind()).flatten(1)

    def moments(self) -> tuple[int, np.ndarray, np.ndarray]:
        """How many observations it was fitted to, their centre and their scale."""
        mean, rest, scale = (each.cpu().numpy().astype(float) for each in (self.mean, self.rest, self.deviation))
        return int(self.count), mean + rest, scale

    def set_moments(self, count: int, centre: np.ndarray, scale: np.ndarray) -> None:
        mean, gain = centre.astype(np.float32), 1 / np.where(scale > 1e-30, scale, 1)
        for buffer, value in (
            (self.mean, mean),
            (self.rest, centre - mean),
            (self.deviation, scale),
            (self.gain, gain),
        ):
            buffer.copy_(torch.from_numpy(value.astype(np.float32)))
        self.count.fill_(count)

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

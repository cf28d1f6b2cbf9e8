"""The convolutional stacks, by name."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from dqn_runner.config.schema import ConvolutionsConfig
from dqn_runner.errors import InputError

SCREEN = 36  # the shortest side that three strided layers fit

PLAIN = ConvolutionsConfig()

Layers = list[tuple[int, int, int]]  # channels, kernel, stride


def make_convolutions(
    name: str, shape: tuple[int, ...], codes: bool, gated: bool, layer_norm: bool, config: ConvolutionsConfig = PLAIN
) -> nn.Sequential:
    """Stages for images of `(channels, height, width)`. A mission gates the channels after the first stage."""
    channels, side, sides = shape[0], min(shape[1:]), list(shape[1:])
    stages: list[nn.Module] = []
    if name == "impala":
        if config.layers:
            raise InputError("network=impala has its own blocks, so network.convolutions.layers cannot apply.")
        for width in (16 * config.scale, 32 * config.scale, 32 * config.scale):
            entry = nn.Conv2d(channels, width, 3, padding=1)
            blocks = (Residual(width, config.spectral_norm) for _ in range(2))
            stages.append(nn.Sequential(entry, nn.MaxPool2d(3, 2, padding=1), *blocks))
            channels = width
        return nn.Sequential(*stages, nn.ReLU())
    if config.spectral_norm:
        raise InputError("network.convolutions.spectral_norm is for residual blocks. Add network=impala.")
    if codes and gated and name == "small_cnn" and not config.layers:
        # The mission gates the attributes themselves, and too few channels follow to give each kind of object its own.
        # What is learned about "red" and about "key" then carries over to a red key.
        return nn.Sequential(
            nn.Identity(), nn.Sequential(_he(nn.Conv2d(channels, 6 * config.scale, 1)), nn.ReLU(inplace=True))
        )
    own = [(32, 8, 4), (64, 4, 2), (64, 3, 1)] if name == "nature" else _small(side, codes)
    for width, kernel, stride in config.layers or own:
        layers: list[nn.Module] = [_he(nn.Conv2d(channels, channels := width * config.scale, kernel, stride))]
        if config.padding == "same":
            rows, columns = (max(kernel - (each % stride or stride), 0) for each in sides)
            layers.insert(0, nn.ZeroPad2d((columns // 2, columns - columns // 2, rows // 2, rows - rows // 2)))
        elif config.layers and kernel > min(sides):
            raise InputError(f"network.convolutions.layers has a kernel of {kernel} for a map of {sides}. Lower it.")
        sides = [-(-(each - (kernel - 1) * (config.padding == "valid")) // stride) for each in sides]
        layers += [ChannelNorm(channels)] if layer_norm and side >= SCREEN else []
        stages.append(nn.Sequential(*layers, nn.ReLU(inplace=True)))
    return nn.Sequential(*stages)


def _he(layer: nn.Conv2d) -> nn.Conv2d:
    """PyTorch's own start shrinks the signal at each layer, until a small moving object is lost among the biases."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _small(side: int, codes: bool) -> Layers:
    if side >= SCREEN:
        return [(16, 8, 4), (32, 4, 2), (32, 3, 2)]
    if side > 16:
        return [(16, 4, 2), (32, 3, 2)]
    if codes:  # a cell means something by itself
        return [(16, 1, 1)]
    return [(16, min(side, 3), 1)]


class Motion(NamedTuple):
    """`network.motion`: a stack's newest frame stays, and each older one becomes `gain` times its excess over the next.

    A layer can compute no more from these than from the frames, but most of its weights now see only what moves.
    """

    stack: int = 1
    gain: float = 0.0

    def __call__(self, stacks: Any) -> Any:
        """An array or a tensor, with the frames along its second axis."""
        if self.stack == 1 or not self.gain:
            return stacks
        join: Any = torch.cat if isinstance(stacks, Tensor) else np.concatenate
        frame = stacks.shape[1] // self.stack
        return join([self.gain * (stacks[:, :-frame] - stacks[:, frame:]), stacks[:, -frame:]], 1)


class ChannelNorm(nn.LayerNorm):
    """Layer norm over the channels at each position, which lifts a faint ball to the scale of a wall of bricks."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class Residual(nn.Module):
    def __init__(self, channels: int, spectral: bool) -> None:
        super().__init__()
        first, second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        for layer in (first, second) * spectral:
            spectral_norm(layer)
        self.branch = nn.Sequential(nn.ReLU(), first, nn.ReLU(inplace=True), second)

    def forward(self, images: Tensor) -> Tensor:
        return images + self.branch(images)


def max_pooled(images: Tensor, side: int) -> Tensor:
    """As `adaptive_max_pool2d`, whose gradient on CUDA is not deterministic."""
    for axis in (2, 3):
        size = images.shape[axis]
        spans = ((i * size // side, -(-(i + 1) * size // side)) for i in range(side))
        images = torch.stack([images.narrow(axis, low, high - low).max(dim=axis).values for low, high in spans], axis)
    return images


def margin(stages: nn.Sequential, side: int) -> int:
    """How many rows to add to an image, so that no stride stops short of its last one."""
    layers = [layer for layer in stages.modules() if isinstance(layer, nn.Conv2d)]
    wanted = side
    for layer in layers:
        wanted = -(-(wanted - layer.kernel_size[0]) // layer.stride[0]) + 1
    for layer in reversed(layers):
        wanted = (wanted - 1) * layer.stride[0] + layer.kernel_size[0]
    return wanted - side

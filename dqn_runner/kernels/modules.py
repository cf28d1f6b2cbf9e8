"""Stand-ins for the two layers of a convolutional network that PyTorch is slowest at on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dqn_runner.kernels import patches
from dqn_runner.networks.encoders import Encoder
from dqn_runner.networks.inputs import ImageInput
from dqn_runner.networks.network import Network
from dqn_runner.system.compiling import helper, kernel

WIDE = 1 << 16  # weights; below this, oneDNN's cost for each call outweighs its speed


def accelerate(network: Network, whole_pixels: bool = True) -> None:
    """Swap the stand-ins in. The weights and their names stay as they are."""
    if whole_pixels and isinstance(network.encoder, Encoder):
        for i, field in enumerate(network.encoder.fields):
            if field.kind == "image" and field.dtype == "uint8":
                network.encoder.inputs[i] = source = KernelImageInput(field)
                if patches.supports(field, part := network.encoder.parts[i]):
                    part.__class__, part.source, network.encoder.inputs[i] = (
                        patches.PatchEncoder,
                        source,
                        patches.StoredFrames(field),
                    )
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for layer in network.dense:
            if type(layer) is nn.Linear and layer.weight.numel() >= WIDE:
                layer.__class__ = WideLinear


class KernelImageInput(ImageInput):
    """Interleaves, converts and scales in one pass."""

    def forward(self, frames: Tensor) -> Tensor:
        channels, height, width = self.shape
        planes, half = frames.reshape(len(frames), channels, -1).numpy(), torch.is_autocast_enabled("cpu")
        images = torch.empty(len(frames), height, width, channels, dtype=torch.bfloat16 if half else torch.float32)
        flat = images.view(len(frames), -1)
        if half:
            _to_bfloat16(planes, np.float32(self.scale), flat.view(torch.int16).numpy())
        else:
            _to_float32(planes, np.float32(self.scale), flat.numpy())
        return images.permute(0, 3, 1, 2)


@helper
def _interleave(planes: np.ndarray, pixels: np.ndarray) -> None:
    channels, size = planes.shape
    if channels == 4:  # a stack of grey frames; with a constant step, the loop is vectorised
        for i in range(size):
            for c in range(4):
                pixels[4 * i + c] = planes[c, i]
    else:
        for c in range(channels):
            for i in range(size):
                pixels[channels * i + c] = planes[c, i]


@kernel
def _to_float32(planes: np.ndarray, scale: np.float32, images: np.ndarray) -> None:
    pixels = np.empty(images.shape[1], np.uint8)
    for b in range(len(planes)):
        _interleave(planes[b], pixels)
        for i in range(len(pixels)):
            images[b, i] = np.float32(pixels[i]) * scale


@kernel
def _to_bfloat16(planes: np.ndarray, scale: np.float32, images: np.ndarray) -> None:
    floats = np.empty((1, images.shape[1]), np.float32)
    bits = floats.view(np.uint32)
    for b in range(len(planes)):
        _to_float32(planes[b : b + 1], scale, floats)
        for i in range(images.shape[1]):
            images[b, i] = np.uint32(bits[0, i] + np.uint32(0x7FFF) + (bits[0, i] >> 16 & 1)) >> 16  # to nearest even


class WideLinear(nn.Linear):
    """Multiplies through oneDNN, which uses the whole vector unit on any processor. PyTorch's default, MKL, may not."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_autocast_enabled("cpu"):  # bfloat16 goes through oneDNN already
            return super().forward(input)
        return _Linear.apply(input, self.weight, self.bias)


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left @ right.T + bias"""
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:  # type: ignore[override]
        inputs, weight = context.saved_tensors
        to_inputs = _product(delta, weight.T) if context.needs_input_grad[0] else None
        return to_inputs, _product(delta.T.contiguous(), inputs.contiguous().T), delta.sum(dim=0)

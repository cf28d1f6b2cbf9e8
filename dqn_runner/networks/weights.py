"""A network's weights as one flat tensor, so that an optimizer step or a target copy is one operation."""

import hashlib

import numpy as np
import torch
from torch import Tensor, nn

_ALIGNMENT = 16  # floats: each parameter starts on a cache line


class Weights:
    """Moves the trainable parameters into `flat`, and leaves views of it in their place."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.offsets = [0]
        for parameter in self.parameters:
            self.offsets.append(self.offsets[-1] + -(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT)
        self.flat = self.parameters[0].new_zeros(self.offsets[-1])
        self._views = self.views(self.flat)
        self.reclaim()
        for module in network.modules():
            if isinstance(module, nn.RNNBase):  # cuDNN would move its weights out of `flat`, and they would never train
                module.flatten_parameters = _stay  # type: ignore[method-assign]
        self.state_dict, self.load_state_dict = network.state_dict, network.load_state_dict
        saved = network.state_dict()
        self._buffers = [buffer for name, buffer in network.named_buffers() if name in saved]

    def reclaim(self) -> None:
        """Bring back a parameter whose `data` has been replaced, and not changed in place."""
        for parameter, view in zip(self.parameters, self._views, strict=True):
            if parameter.data_ptr() != view.data_ptr():
                parameter.data = view.copy_(parameter.data)

    def views(self, flat: Tensor) -> list[Tensor]:
        """A tensor like `flat`, seen as one tensor for each parameter."""
        return [flat.as_strided(p.shape, p.stride(), at) for p, at in zip(self.parameters, self.offsets, strict=False)]

    def follow(self, other: "Weights", tau: float = 1.0) -> None:
        """Move `tau` of the way to another network's weights. Statistics, such as batch norm's, are copied."""
        if tau == 1:
            self.flat.copy_(other.flat)
        else:
            self.flat.lerp_(other.flat, tau)
        for mine, theirs in zip(self._buffers, other._buffers, strict=True):
            mine.copy_(theirs)


def _stay() -> None:
    pass


def sha256(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(name.encode() + tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def all_finite(network: nn.Module) -> bool:
    """On a CPU, PyTorch would wake its threads, which then spin on cores that the envs need."""
    parameters = [parameter.detach() for parameter in network.parameters()]
    if parameters[0].is_cpu:
        return all(np.isfinite(parameter.numpy()).all() for parameter in parameters)
    return bool(torch.stack([parameter.sum() for parameter in parameters]).sum().isfinite())

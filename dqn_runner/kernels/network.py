"""A network's passes in kernels. A part that they cannot compute stays a PyTorch module, before or after them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_runner.kernels import dense, encoders, scales
from dqn_runner.kernels.encoders import KernelEncoder
from dqn_runner.kernels.layers import layer_table
from dqn_runner.networks.encoders import Encoder
from dqn_runner.networks.heads import LinearHead
from dqn_runner.networks.layers import NoisyLinear
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.system.compiling import bound

_NO_TAPE, _NOT_WANTED = np.empty(0, np.float32), np.empty((0, 0), np.float32)


def left_to_pytorch(network: Network) -> list[str]:
    """The parts that kernels do not compute, in words."""
    head = None if isinstance(network.head, LinearHead) else "the agent's own head"
    return [part for part in (encoders.obstacle(network.encoder), head) if part]


class KernelNetwork:
    def __init__(self, network: Network, weights: Weights) -> None:
        self.network, self._weights = network, weights.flat.numpy()
        self.encoder = None
        if isinstance(network.encoder, Encoder) and not encoders.obstacle(network.encoder):
            self.encoder = KernelEncoder(network.encoder, weights)
            self.prepare = self.encoder.prepare
        self._convolves = self.encoder is not None and self.encoder.has_weights
        head = network.head if isinstance(network.head, LinearHead) else None
        self._has_head = head is not None
        self._shape = (head.shape[0] - head.dueling, head.shape[1]) if head else (network.features, 1)
        modules = [*network.dense, *([head.linear] if head else [])]
        self._layers = layer_table(modules, weights)
        noisy = modules and isinstance(modules[0], NoisyLinear) and network.training
        self._scale: tuple[np.ndarray, np.ndarray] | None = None
        if head and head.scale is not None and (degrees := head.scale.degrees):
            self._scale = head.scale.numbers.numpy(), np.repeat(degrees, head.shape[1] // len(degrees))  # a view
        self._tape = dense.tape_for(self._layers)
        self.stream: Any = modules[0].stream if noisy else None
        self._draws = int((self._layers["inputs"] + self._layers["outputs"]).sum())
        self.gradient = np.zeros(0, np.float32)  # where `backward` writes; whoever learns sets it

    def blank_outputs(self, rows: int) -> np.ndarray:
        return np.zeros((rows, *self._shape), np.float32)

    def outputs(self, x: Any, outputs: np.ndarray | None = None) -> np.ndarray:
        """From what was prepared, or else from a PyTorch encoder's features."""
        if self._convolves:
            x = self.encoder.forward(x)[0]  # type: ignore[union-attr]
        if outputs is None:
            outputs = np.empty((len(x), *self._shape), np.float32)
        dense.forward(self._perturbed()[0] if self.stream else self._weights, self._layers, x, _NO_TAPE, outputs)
        if self._scale:
            scales.to_values(outputs, *self._scale)
        return outputs

    def bind(self, x: np.ndarray, outputs: np.ndarray) -> Callable[[], Any]:
        """`outputs`, on whatever `x` holds at each call."""
        if self._convolves or self._scale:
            return partial(self.outputs, x, outputs)
        if not self.stream:
            return bound(dense.forward, self._weights, self._layers, x, _NO_TAPE, outputs)
        noise, weights = np.empty(self._draws, np.float32), np.empty_like(self._weights)
        perturb = bound(dense.perturb, self._weights, self._layers, noise, weights)
        forward = bound(dense.forward, weights, self._layers, x, _NO_TAPE, outputs)

        def noisy() -> None:
            self.stream.rng.standard_normal(None, np.float32, noise)
            perturb()
            forward()

        return noisy

    def forward(self, x: Any) -> tuple[np.ndarray, Any]:
        """The outputs, and all that `backward` needs."""
        x, encoded = self.encoder.forward(x) if self._convolves else (x, None)  # type: ignore[union-attr]
        weights, noise = self._perturbed() if self.stream else (self._weights, None)
        outputs = np.empty((len(x), *self._shape), np.float32)
        tape = np.empty(len(x) * self._tape[0] + self._tape[1], np.float32)
        dense.forward(weights, self._layers, x, tape, outputs)
        if self._scale:
            scales.to_values(outputs, *self._scale)
        return outputs, (weights, x, tape, noise, encoded, outputs)

    def backward(self, kept: Any, delta: np.ndarray) -> np.ndarray:
        """Write the kernels' part of the gradient. Returns that at a PyTorch encoder's features."""
        weights, x, tape, noise, encoded, outputs = kept
        if self._scale:
            scales.to_values_backward(outputs, *self._scale, delta := delta.copy())
        at_features = np.empty_like(x) if self._convolves or self.encoder is None else _NOT_WANTED
        dense.backward(weights, self.gradient, self._layers, x, tape, delta, at_features)
        if noise is not None:
            dense.noise_backward(self.gradient, self._layers, noise)
        if self._convolves:
            self.encoder.backward(encoded, at_features, self.gradient)  # type: ignore[union-attr]
        return at_features

    def _perturbed(self) -> tuple[np.ndarray, np.ndarray]:
        noise, weights = self.stream.rng.standard_normal(self._draws, np.float32), np.empty_like(self._weights)
        dense.perturb(self._weights, self._layers, noise, weights)
        return weights, noise

    def __call__(self, obs: Mapping[str, Tensor], state: None = None) -> tuple[Tensor, None]:
        """As `Network.forward`, with no gradient."""
        if self.encoder is None:
            x = self.network.encoder(obs).float().contiguous().numpy()
        else:
            x = self.prepare({name: tensor.numpy() for name, tensor in obs.items()})
        return self.finish(torch.from_numpy(self.outputs(x))), None

    def finish(self, outputs: Tensor, gradient: bool = False) -> Tensor:
        """Run an agent's own head, for which the kernels' outputs are the features."""
        if self._has_head:
            return outputs
        with torch.set_grad_enabled(gradient):
            return self.network.head(outputs[..., 0].clone())

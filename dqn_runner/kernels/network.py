"""A network's passes in kernels. A part that they cannot compute stays a PyTorch module, before or after them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_runner.envs.spec import Observations
from dqn_runner.kernels import dense, encoders
from dqn_runner.kernels.encoders import KernelEncoder
from dqn_runner.kernels.layers import layer_table
from dqn_runner.networks.encoders import Encoder
from dqn_runner.networks.heads import LinearHead
from dqn_runner.networks.layers import NoisyLinear
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights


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
        self._convolves = self.encoder is not None and self.encoder.has_weights
        head = network.head if isinstance(network.head, LinearHead) else None
        self._has_head = head is not None
        self._width, self._dueling = (head.shape[1], head.dueling) if head else (1, False)
        modules = [*network.dense, *([head.linear] if head else [])]
        self._layers = layer_table(modules, weights)
        noisy = modules and isinstance(modules[0], NoisyLinear) and network.training
        self._stream: Any = modules[0].stream if noisy else None
        self._draws = int((self._layers["inputs"] + self._layers["outputs"]).sum())
        self.gradient = np.zeros(0, np.float32)  # where `backward` writes; whoever learns sets it
        self.anchor = torch.zeros((), requires_grad=True)  # stands for the kernels' weights in autograd's graph

    def prepare(self, obs: Observations, rows: slice | None = None) -> Any:
        assert self.encoder is not None
        return self.encoder.prepare(obs, rows)

    def forward(self, x: Any) -> tuple[np.ndarray, Any]:
        """From what was prepared, or else from a PyTorch encoder's features. Returns a tape for `backward` too."""
        weights, noise, encoded = self._weights, None, None
        if self._convolves:
            x, encoded = self.encoder.forward(x)  # type: ignore[union-attr]
        if self._stream is not None:
            noise = self._stream.rng.standard_normal(self._draws, np.float32)
            weights = dense.perturbed(weights, self._layers, noise)
        outputs, tape = dense.forward(weights, self._layers, x, self._width, self._dueling)
        return outputs, (weights, x, tape, noise, encoded)

    def backward(self, kept: Any, delta: np.ndarray) -> np.ndarray:
        """Write the kernels' part of the gradient. Returns that at a PyTorch encoder's features."""
        weights, x, tape, noise, encoded = kept
        to_inputs = self._convolves or self.encoder is None
        delta = dense.backward(weights, self.gradient, self._layers, x, tape, delta, self._dueling, to_inputs)
        if noise is not None:
            dense.noise_backward(self.gradient, self._layers, noise)
        if self._convolves:
            self.encoder.backward(encoded, delta, self.gradient)  # type: ignore[union-attr]
        return delta

    def __call__(self, obs: Mapping[str, Tensor], state: None = None) -> tuple[Tensor, None]:
        """As `Network.forward`. With a gradient, call it once: each pass back overwrites the one before."""
        x: Any
        if self.encoder is None:
            x = self.network.encoder(obs).float().contiguous()
        else:
            x = self.prepare({name: tensor.numpy() for name, tensor in obs.items()})
        outputs = _Pass.apply(self.anchor, x, self) if torch.is_grad_enabled() else self._as_tensor(x)[0]
        return (outputs if self._has_head else self.network.head(outputs)), None

    def _as_tensor(self, x: Any) -> tuple[Tensor, Any]:
        outputs, kept = self.forward(x.detach().numpy() if isinstance(x, Tensor) else x)
        return torch.from_numpy(outputs if self._has_head else outputs[..., 0].copy()), kept


class _Pass(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, anchor: Tensor, x: Any, network: KernelNetwork) -> Tensor:
        outputs, context.kept = network._as_tensor(x)
        context.network = network
        return outputs

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[None, Tensor | None, None]:  # type: ignore[override]
        at_features = context.network.backward(context.kept, np.atleast_3d(delta.contiguous().numpy()))
        return None, torch.from_numpy(at_features) if context.needs_input_grad[1] else None, None

"""Plain DQN on a plain MLP, where PyTorch's cost for each operation is many times that of the arithmetic.

The kernels work on the very memory of the networks' flat weights, so everything else sees an ordinary module.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import nn

from dqn_runner.agents.dqn import DQN
from dqn_runner.base.agent import Agent
from dqn_runner.envs.spec import ACTION_MASK, Field, Observations
from dqn_runner.kernels.adam import FAST_MATH
from dqn_runner.kernels.layers import WideLinear
from dqn_runner.kernels.matmul import matmul
from dqn_runner.learning.gradient import Update
from dqn_runner.networks.encoders import Encoder
from dqn_runner.networks.heads import LinearHead
from dqn_runner.networks.inputs import StandardisedInput, affine, one_hot_offsets
from dqn_runner.networks.network import Network
from dqn_runner.networks.weights import Weights
from dqn_runner.replay.batch import Batch

_NO_MASK = np.ones((0, 1, 0), bool)


def supports(agent: Agent, network: Network) -> bool:
    return (
        type(agent) is DQN
        and not agent.config.squash
        and network.core is None
        and type(network.encoder) is Encoder
        and isinstance(network.head, LinearHead)
        and all(field.kind in ("vector", "categorical") for field in network.encoder.fields)
        and all(type(layer) in (nn.Linear, WideLinear, nn.ReLU) for layer in (*network.dense, network.head.linear))
    )


class _Mlp:
    def __init__(self, network: Network, weights: Weights, rescale: bool) -> None:
        assert isinstance(network.encoder, Encoder)
        self.weights, self.dueling = weights.flat.numpy(), network.head.dueling
        matrices = weights.parameters[::2]
        # For each layer: its outputs, its inputs, and where its matrix and its bias start.
        self.layers = np.array([(*w.shape, *weights.offsets[2 * i : 2 * i + 2]) for i, w in enumerate(matrices)])
        self._fields = [
            (field, _coding(field, source, rescale))
            for field, source in zip(network.encoder.fields, network.encoder.inputs, strict=True)
        ]
        first = network.encoder.fields[0]
        plain = (first.kind, first.dtype, first.scale, rescale, len(self._fields)) == ("vector", "float32", 1, False, 1)
        self._standardised = any(isinstance(source, StandardisedInput) for source in network.encoder.inputs)
        self._ready = first.name if plain and not self._standardised else None

    def inputs(self, obs: Observations) -> np.ndarray:
        if self._ready:
            return obs[self._ready].reshape(len(obs[self._ready]), -1)
        parts = []
        for field, coding in self._fields:
            values = obs[field.name].reshape(len(obs[field.name]), -1)
            if field.kind == "vector" and self._standardised:
                x = values.astype(np.float32, copy=False)
                parts.append(_standardise(x, coding[0], coding[1], StandardisedInput.CLIP))
            elif field.kind == "vector":
                parts.append(values.astype(np.float32, copy=False) * coding[0] + coding[1])
            else:
                parts.append(np.zeros((len(values), coding[-1]), np.float32))
                parts[-1][np.arange(len(values))[:, None], values + coding[:-1]] = 1
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _coding(field: Field, source: nn.Module, rescale: bool) -> Any:
    if isinstance(source, StandardisedInput):
        return source.mean.numpy(), source.gain.numpy()  # views, which follow the statistics
    return affine(field, rescale) if field.kind == "vector" else one_hot_offsets(field)


@njit(cache=True)
def _standardise(x: np.ndarray, mean: np.ndarray, gain: np.ndarray, clip: float) -> np.ndarray:
    y = np.empty_like(x)
    for b in range(len(x)):
        for first in range(0, x.shape[1], len(mean)):
            for i in range(len(mean)):
                y[b, first + i] = min(max((x[b, first + i] - mean[i]) * gain[i], -clip), clip)
    return y


class KernelValues(_Mlp):
    def __call__(self, obs: Observations, state: np.ndarray, risk_levels: np.ndarray | None = None) -> np.ndarray:
        return _values(self.weights, self.layers, self.dueling, self.inputs(obs))


class KernelGradient(_Mlp):
    def __init__(self, agent: Agent, network: Network, weights: Weights, target: Weights, rescale: bool) -> None:
        super().__init__(network, weights, rescale)
        self.flat = torch.zeros_like(weights.flat)
        flags = self.dueling, agent.config.double, agent.config.loss == "huber"
        self._fixed = self.weights, target.flat.numpy(), self.flat.numpy(), self.layers, *flags
        one, x = np.ones(1, np.float32), np.zeros((2, self.layers[0, 1]), np.float32)
        _gradient(*self._fixed, x, _NO_MASK, np.zeros(1, np.int32), one, one, one)  # compiling is part of start-up
        _values(self.weights, self.layers, self.dueling, x)

    def __call__(self, batch: Batch[np.ndarray], step: int) -> Update:
        x, mask = self.inputs(batch.obs), batch.obs.get(ACTION_MASK, _NO_MASK)
        return *_gradient(*self._fixed, x, mask, batch.actions, batch.returns, batch.discounts, batch.weights), {}


@njit(cache=True, fastmath=FAST_MATH)
def _duel(outputs: np.ndarray, dueling: bool) -> np.ndarray:
    if not dueling:
        return outputs
    batch, actions = len(outputs), outputs.shape[1] - 1
    q = np.empty((batch, actions), np.float32)
    for b in range(batch):
        total = np.float32(0)
        for a in range(actions):
            total += outputs[b, a]
        for a in range(actions):
            q[b, a] = outputs[b, a] + outputs[b, actions] - total / actions
    return q


@njit(cache=True, fastmath=FAST_MATH)
def _values(weights: np.ndarray, layers: np.ndarray, dueling: bool, x: np.ndarray) -> np.ndarray:
    """The forward pass for a few rows, as plain dot products."""
    for depth in range(len(layers)):
        outputs, inputs, start, bias = layers[depth]
        matrix = weights[start : start + outputs * inputs].reshape(outputs, inputs)
        y = np.empty((len(x), outputs), np.float32)
        for b in range(len(x)):
            for j in range(outputs):
                total = weights[bias + j]
                for i in range(inputs):
                    total += matrix[j, i] * x[b, i]
                y[b, j] = 0 if total < 0 and depth < len(layers) - 1 else total
        x = y
    return _duel(x, dueling)


@njit(cache=True)
def _transposed(x: np.ndarray) -> np.ndarray:
    y = np.empty((x.shape[1], len(x)), np.float32)
    for i in range(len(y)):
        for j in range(len(x)):
            y[i, j] = x[j, i]
    return y


@njit(cache=True, fastmath=FAST_MATH)
def _forward(weights: np.ndarray, layers: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    """The input, and then each layer's output. All are `(units, batch)`, so that vectors run along the batch."""
    activations = [x]
    for depth in range(len(layers)):
        outputs, inputs, start, bias_start = layers[depth]
        y = np.empty((outputs, x.shape[1]), np.float32)
        matmul(weights[start : start + outputs * inputs].reshape(outputs, inputs), activations[-1], y)
        floor = np.float32(0 if depth < len(layers) - 1 else -np.inf)
        for j in range(outputs):
            bias = weights[bias_start + j]
            for b in range(y.shape[1]):
                total = y[j, b] + bias
                y[j, b] = floor if total < floor else total
        activations.append(y)
    return activations


@njit(cache=True, fastmath=FAST_MATH)
def _backward(
    weights: np.ndarray, gradient: np.ndarray, layers: np.ndarray, activations: list[np.ndarray], delta: np.ndarray
) -> None:
    for depth in range(len(layers) - 1, -1, -1):
        outputs, inputs, start, bias_start = layers[depth]
        x, stop = activations[depth], start + outputs * inputs
        matmul(delta, _transposed(x), gradient[start:stop].reshape(outputs, inputs))
        for j in range(outputs):
            total = np.float32(0)
            for b in range(delta.shape[1]):
                total += delta[j, b]
            gradient[bias_start + j] = total
        if depth:
            delta = matmul(weights[start:stop].reshape(outputs, inputs).T, delta, np.empty_like(x))
            deltas, units = delta.ravel(), x.ravel()
            for i in range(len(units)):
                deltas[i] *= np.float32(units[i] > 0)


@njit(cache=True, fastmath=FAST_MATH)
def _gradient(
    online: np.ndarray,
    target: np.ndarray,
    gradient: np.ndarray,
    layers: np.ndarray,
    dueling: bool,
    double: bool,
    huber: bool,
    x: np.ndarray,
    mask: np.ndarray,
    actions: np.ndarray,
    returns: np.ndarray,
    discounts: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float, np.ndarray]:
    """`DQN.loss`, and its gradient by hand."""
    batch = len(actions)
    next_x = _transposed(x[batch:])
    next_q = _duel(_transposed(_forward(target, layers, next_x)[-1]), dueling)
    choice = _duel(_transposed(_forward(online, layers, next_x)[-1]), dueling) if double else next_q
    activations = _forward(online, layers, _transposed(x[:batch]))
    q = _duel(_transposed(activations[-1]), dueling)
    count = q.shape[1]

    errors, delta = np.empty(batch, np.float32), np.zeros_like(activations[-1])
    loss = value = 0.0
    for b in range(batch):
        best = -1
        for a in range(count):
            if (len(mask) == 0 or mask[batch + b, 0, a]) and (best < 0 or choice[b, a] > choice[b, best]):
                best = a
        error = errors[b] = returns[b] + discounts[b] * next_q[b, best] - q[b, actions[b]]
        slope = (np.sign(error) if abs(error) > 1 else error) if huber else 2 * error
        loss += weights[b] * slope * (error - slope / 2) if huber else weights[b] * error * error
        value += q[b, actions[b]]
        push = -weights[b] * slope / batch
        delta[actions[b], b] = push
        if dueling:
            for a in range(count):
                delta[a, b] -= push / count
            delta[count, b] = push
    _backward(online, gradient, layers, activations, delta)
    return loss / batch, value / batch, errors

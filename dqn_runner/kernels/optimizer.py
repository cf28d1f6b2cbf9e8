"""Gradient clipping and each optimizer's step, in one pass over the flat weights."""

import numpy as np
from torch import Tensor

from dqn_runner.config.schema import MaxNorm, OptimizerConfig
from dqn_runner.learning.optimizer import Optimizer
from dqn_runner.system.compiling import bound, helper, long_kernel

f32 = np.float32


class KernelOptimizer(Optimizer):
    def __init__(self, config: OptimizerConfig, max_norm: MaxNorm, weights: Tensor, gradient: Tensor) -> None:
        super().__init__(config, max_norm, weights, gradient)
        arrays = [each.numpy() for each in (weights, gradient, self.clip, *self.slots.values())]
        decays = (0.0, config.weight_decay) if config.name == "adamw" else (config.weight_decay, 0.0)
        kernel, own = {
            "sgd": (_sgd, [config.momentum]),
            "rmsprop": (_rmsprop, [config.decay, config.eps, config.momentum]),
        }.get(config.name, (_adam, [*config.betas, config.eps, decays[1]]))
        self._step = bound(kernel, *arrays, np.array([decays[0], *own]), later=(0.0, 1))

    def step(self, step: int) -> float:
        self.updates += 1
        return self._step(self.learning_rate(step), self.updates - self.reset_at)


@helper
def _clipping(gradient: np.ndarray, clip: np.ndarray) -> tuple[float, np.float32]:
    """The norm, and the factor that clips it."""
    total = f32(0)
    for i in range(len(gradient)):
        total += gradient[i] * gradient[i]
    norm = np.sqrt(total)
    clip[1] = max(clip[1], norm)
    return norm, f32(min(1.0, clip[0] / (norm + 1e-6)) if clip[0] else 1.0)


@helper
def _flushed(x: np.float32) -> np.float32:
    """A dead unit's moments decay for ever; as subnormal numbers they would slow many processors to a crawl."""
    return f32(0) if abs(x) < f32(1e-34) else x


@long_kernel
def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    limit: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    settings: np.ndarray,
    lr: float,
    count: int,
) -> float:
    l2, beta1, beta2, eps, decay = settings
    norm, clip = _clipping(gradient, limit)
    rate, unbias = f32(lr / (1 - beta1**count)), f32(1 / np.sqrt(1 - beta2**count))
    gain1, gain2, shrink = f32(1 - beta1), f32(1 - beta2), f32(1 - lr * decay)
    for i in range(len(weights)):
        g = clip * gradient[i] + f32(l2) * weights[i]
        m = mean[i] = _flushed(mean[i] + gain1 * (g - mean[i]))
        v = square[i] = _flushed(square[i] + gain2 * (g * g - square[i]))
        weights[i] = shrink * weights[i] - rate * (m / (np.sqrt(v) * unbias + f32(eps)))
    return norm


@long_kernel
def _rmsprop(
    weights: np.ndarray,
    gradient: np.ndarray,
    limit: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    velocity: np.ndarray,
    settings: np.ndarray,
    lr: float,
    count: int,
) -> float:
    l2, decay, eps, momentum = settings
    (norm, clip), gain = _clipping(gradient, limit), f32(1 - decay)
    for i in range(len(weights)):
        g = clip * gradient[i] + f32(l2) * weights[i]
        m = mean[i] = _flushed(mean[i] + gain * (g - mean[i]))
        v = square[i] = _flushed(square[i] + gain * (g * g - square[i]))
        change = g / (np.sqrt(max(v - m * m, f32(0))) + f32(eps))  # a steady gradient's variance may round below 0
        if momentum:
            change = velocity[i] = _flushed(f32(momentum) * velocity[i] + change)
        weights[i] -= f32(lr) * change
    return norm


@long_kernel
def _sgd(
    weights: np.ndarray,
    gradient: np.ndarray,
    limit: np.ndarray,
    velocity: np.ndarray,
    settings: np.ndarray,
    lr: float,
    count: int,
) -> float:
    l2, momentum = settings
    norm, clip = _clipping(gradient, limit)
    for i in range(len(weights)):
        change = clip * gradient[i] + f32(l2) * weights[i]
        if momentum:
            change = velocity[i] = _flushed(f32(momentum) * velocity[i] + change)
        weights[i] -= f32(lr) * change
    return norm

"""Gradient clipping and Adam in one pass over the flat weights."""

import numpy as np
from numba import njit
from torch import Tensor

from dqn_runner.config.schema import OptimizerConfig
from dqn_runner.learning.optimizer import Optimizer

# Sums may be reordered and fused, but NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


class KernelAdam(Optimizer):
    def __init__(self, config: OptimizerConfig, max_norm: float | None, weights: Tensor, gradient: Tensor) -> None:
        super().__init__(config, max_norm, weights, gradient)
        self._arrays = weights.numpy(), gradient.numpy(), self.slots["mean"].numpy(), self.slots["square"].numpy()
        decays = (0.0, config.weight_decay) if config.name == "adamw" else (config.weight_decay, 0.0)
        self._settings = np.array([*config.betas, config.eps, *decays, self.max_norm])
        zero = np.zeros(1, np.float32)
        _adam(zero, zero, zero, zero, self._settings, 0.0, 1)  # compiling is part of start-up

    def step(self, step: int) -> float:
        self.updates += 1
        return _adam(*self._arrays, self._settings, self.learning_rate(step), self.updates)


@njit(cache=True, fastmath=FAST_MATH, error_model="numpy")
def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    settings: np.ndarray,
    lr: float,
    count: int,
) -> float:
    f32 = np.float32
    beta1, beta2, eps, l2, decay, max_norm = settings
    total = f32(0)
    for i in range(len(gradient)):
        total += gradient[i] * gradient[i]
    norm = np.sqrt(total)
    clip = f32(min(1.0, max_norm / (norm + 1e-6)) if max_norm else 1.0)
    rate, unbias = f32(lr / (1 - beta1**count)), f32(1 / np.sqrt(1 - beta2**count))
    gain1, gain2, shrink, l2_32, eps32 = f32(1 - beta1), f32(1 - beta2), f32(1 - lr * decay), f32(l2), f32(eps)
    for i in range(len(weights)):
        g = clip * gradient[i] + l2_32 * weights[i]
        m = mean[i] + gain1 * (g - mean[i])
        v = square[i] + gain2 * (g * g - square[i])
        # A dead unit's moments decay for ever; as subnormal numbers they would slow many processors to a crawl.
        mean[i] = f32(0) if abs(m) < f32(1e-30) else m
        square[i] = f32(0) if v < f32(1e-34) else v
        weights[i] = shrink * weights[i] - rate * m / (np.sqrt(v) * unbias + eps32)
    return norm

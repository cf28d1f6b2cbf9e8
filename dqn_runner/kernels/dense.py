"""Forward and backward through a list of dense layers and the head, with their noise and dueling."""

import numpy as np

from dqn_runner.kernels.layers import activate, activate_backward, part, tape_size
from dqn_runner.kernels.matmul import floats, linear, matmul
from dqn_runner.kernels.vectors import LANES, load, splat, store
from dqn_runner.system.compiling import long_kernel


@long_kernel
def forward(
    weights: np.ndarray, layers: np.ndarray, x: np.ndarray, width: int, dueling: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs, of `(batch, actions, width)`, and a tape for `backward`."""
    rows, size = len(x), 0
    for layer in layers:
        size += tape_size(layer, rows)
    tape, start = floats(np.int64(1), size).ravel(), np.int64(0)
    for layer in layers:
        y = part(tape, start, rows, layer.outputs)
        linear(x, part(weights, layer.weight, layer.outputs, layer.inputs), y)
        activate(weights, layer, tape, start, rows)
        x, start = y, start + tape_size(layer, rows)
    actions = x.shape[1] // width - dueling
    if not dueling:
        return x.reshape(rows, actions, width), tape
    outputs = np.empty((rows, actions, width), np.float32)
    for b in range(rows):  # Q = V + A − mean(A)
        for j in range(0, width, LANES):
            at, left, sums = b * (actions + 1) * width + j, width - j, splat(0)
            for a in range(actions):
                sums += load(x, at + a * width, left)
            shift = load(x, at + actions * width, left) - sums * (1 / actions)
            for a in range(actions):
                store(outputs, (b * actions + a) * width + j, left, load(x, at + a * width, left) + shift)
    return outputs, tape


@long_kernel
def backward(
    weights: np.ndarray,
    gradient: np.ndarray,
    layers: np.ndarray,
    x: np.ndarray,
    tape: np.ndarray,
    at_outputs: np.ndarray,
    dueling: bool,
    to_inputs: bool,
) -> np.ndarray:
    """Write the layers' part of `gradient`. With `to_inputs`, the result is the gradient at `x`."""
    (rows, actions, width), start, no = at_outputs.shape, 0, np.bool_(False)
    delta = floats(rows, (actions + dueling) * width)
    for b in range(rows):
        for j in range(0, width, LANES):
            source, at, left, sums = b * actions * width + j, b * delta.shape[1] + j, width - j, splat(0)
            if dueling:
                for a in range(actions):
                    sums += load(at_outputs, source + a * width, left)
                store(delta, at + actions * width, left, sums)
            for a in range(actions):
                store(delta, at + a * width, left, load(at_outputs, source + a * width, left) - sums * (1 / actions))
    for layer in layers:
        start += tape_size(layer, rows)
    for depth in range(len(layers) - 1, -1, -1):
        layer = layers[depth]
        start -= tape_size(layer, rows)
        activate_backward(weights, gradient, layer, tape, start, delta)
        inputs = part(tape, start - tape_size(layers[depth - 1], rows), rows, layer.inputs) if depth else x
        matmul(delta.T, inputs, part(gradient, layer.weight, layer.outputs, layer.inputs), no)
        if depth or to_inputs:
            earlier = floats(rows, layer.inputs)
            matmul(delta, part(weights, layer.weight, layer.outputs, layer.inputs), earlier, no)
            delta = earlier
    return delta


@long_kernel
def perturbed(weights: np.ndarray, layers: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Flat weights in which these layers hold μ + σ·ε. `noise` has normal draws, which become their f(ε)."""
    for i in range(len(noise)):
        noise[i] = np.copysign(np.sqrt(abs(noise[i])), noise[i])
    result, first = floats(np.int64(1), len(weights)).ravel(), 0
    for layer in layers:
        inputs = layer.inputs
        for j in range(layer.outputs):
            scale = noise[first + inputs + j]
            mean, sigma = layer.weight + j * inputs, layer.sigma + j * inputs
            for i in range(0, inputs, LANES):
                change = load(weights, sigma + i, inputs - i) * load(noise, first + i, inputs - i) * scale
                store(result, mean + i, inputs - i, load(weights, mean + i, inputs - i) + change)
            result[layer.bias + j] = weights[layer.bias + j] + weights[layer.bias_sigma + j] * scale
            if layer.gain >= 0:
                result[layer.gain + j], result[layer.shift + j] = weights[layer.gain + j], weights[layer.shift + j]
        first += inputs + layer.outputs
    return result


@long_kernel
def noise_backward(gradient: np.ndarray, layers: np.ndarray, noise: np.ndarray) -> None:
    """The gradient of each σ, from that of its μ."""
    first = 0
    for layer in layers:
        inputs = layer.inputs
        for j in range(layer.outputs):
            scale = noise[first + inputs + j]
            for i in range(0, inputs, LANES):
                change = load(gradient, layer.weight + j * inputs + i, inputs - i) * load(noise, first + i, inputs - i)
                store(gradient, layer.sigma + j * inputs + i, inputs - i, change * scale)
            gradient[layer.bias_sigma + j] = gradient[layer.bias + j] * scale
        first += inputs + layer.outputs

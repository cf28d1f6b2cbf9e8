"""Forward and backward through a list of dense layers and the head, with their noise and dueling."""

import numpy as np

from dqn_runner.kernels.layers import activate, activate_backward, part, tape_size
from dqn_runner.kernels.matmul import aligned, copy, floats, linear, matmul, transpose
from dqn_runner.kernels.vectors import LANES, load, splat, store
from dqn_runner.system.compiling import long_kernel


def tape_for(layers: np.ndarray) -> tuple[int, int]:
    """Floats that are enough for a tape: so many for each row, and so many more."""
    return int(np.where(layers["gain"] < 0, layers["outputs"], 2 * layers["outputs"] + 1).sum()), 16 * len(layers) + 16


@long_kernel
def forward(weights: np.ndarray, layers: np.ndarray, x: np.ndarray, tape: np.ndarray, outputs: np.ndarray) -> None:
    """Fills `outputs`, of `(batch, actions, width)`, and a tape for `backward` unless that is empty.

    The head is dueling if the last layer has a row more than there are actions.
    """
    (rows, actions, width), size = outputs.shape, 16
    if not len(tape):
        for layer in layers:
            size += tape_size(layer, rows)
        tape = np.empty(size, np.float32)
    start = aligned(tape)
    for layer in layers:
        y = part(tape, start, rows, layer.outputs)
        linear(x, part(weights, layer.weight, layer.outputs, layer.inputs), y)
        activate(weights, layer, tape, start, rows)
        x, start = y, start + tape_size(layer, rows)
    if x.size == outputs.size:
        copy(x, outputs)
        return
    for b in range(rows):  # Q = V + A − mean(A)
        for j in range(0, width, LANES):
            at, left, sums = b * x.shape[1] + j, width - j, splat(0)
            for a in range(actions):
                sums += load(x, at + a * width, left)
            shift = load(x, at + actions * width, left) - sums * (1 / actions)
            for a in range(actions):
                store(outputs, (b * actions + a) * width + j, left, load(x, at + a * width, left) + shift)


@long_kernel
def backward(
    weights: np.ndarray,
    gradient: np.ndarray,
    layers: np.ndarray,
    x: np.ndarray,
    tape: np.ndarray,
    at_outputs: np.ndarray,
    at_inputs: np.ndarray,
) -> None:
    """Fills the layers' part of `gradient`, and the gradient at `x` unless `at_inputs` is empty."""
    (rows, actions, width), start, no = at_outputs.shape, aligned(tape), np.bool_(False)
    delta = floats(rows, layers[-1].outputs) if len(layers) else at_inputs
    if delta.size <= at_outputs.size:
        copy(at_outputs, delta)
    else:
        for b in range(rows):
            for j in range(0, width, LANES):
                source, at, left, sums = b * actions * width + j, b * delta.shape[1] + j, width - j, splat(0)
                for a in range(actions):
                    sums += load(at_outputs, source + a * width, left)
                store(delta, at + actions * width, left, sums)
                for a in range(actions):
                    store(
                        delta, at + a * width, left, load(at_outputs, source + a * width, left) - sums * (1 / actions)
                    )
    for layer in layers:
        start += tape_size(layer, rows)
    for depth in range(len(layers) - 1, -1, -1):
        layer = layers[depth]
        start -= tape_size(layer, rows)
        activate_backward(weights, gradient, layer, tape, start, delta)
        inputs = part(tape, start - tape_size(layers[depth - 1], rows), rows, layer.inputs) if depth else x
        matrix = part(gradient, layer.weight, layer.outputs, layer.inputs)
        if layer.inputs < LANES < layer.outputs:  # vectors run along the longer side
            turned = floats(layer.inputs, layer.outputs)
            matmul(inputs.T, delta, turned, no)
            transpose(turned, matrix)
        else:
            matmul(delta.T, inputs, matrix, no)
        if depth or len(at_inputs):
            earlier = floats(rows, layer.inputs) if depth else at_inputs
            matmul(delta, part(weights, layer.weight, layer.outputs, layer.inputs), earlier, no)
            delta = earlier


@long_kernel
def perturb(weights: np.ndarray, layers: np.ndarray, noise: np.ndarray, result: np.ndarray) -> None:
    """Fills these layers' part of `result` with μ + σ·ε. `noise` has normal draws, which become their f(ε)."""
    for i in range(len(noise)):
        noise[i] = np.copysign(np.sqrt(abs(noise[i])), noise[i])
    first = 0
    for layer in layers:
        inputs = layer.inputs
        for j in range(layer.outputs):
            factor = noise[first + inputs + j]
            mean, sigma = layer.weight + j * inputs, layer.sigma + j * inputs
            for i in range(0, inputs, LANES):
                change = load(weights, sigma + i, inputs - i) * load(noise, first + i, inputs - i) * factor
                store(result, mean + i, inputs - i, load(weights, mean + i, inputs - i) + change)
            result[layer.bias + j] = weights[layer.bias + j] + weights[layer.bias_sigma + j] * factor
            if layer.gain >= 0:
                result[layer.gain + j], result[layer.shift + j] = weights[layer.gain + j], weights[layer.shift + j]
        first += inputs + layer.outputs


@long_kernel
def noise_backward(gradient: np.ndarray, layers: np.ndarray, noise: np.ndarray) -> None:
    """The gradient of each σ, from that of its μ."""
    first = 0
    for layer in layers:
        inputs = layer.inputs
        for j in range(layer.outputs):
            factor = noise[first + inputs + j]
            for i in range(0, inputs, LANES):
                change = load(gradient, layer.weight + j * inputs + i, inputs - i) * load(noise, first + i, inputs - i)
                store(gradient, layer.sigma + j * inputs + i, inputs - i, change * factor)
            gradient[layer.bias_sigma + j] = gradient[layer.bias + j] * factor
        first += inputs + layer.outputs

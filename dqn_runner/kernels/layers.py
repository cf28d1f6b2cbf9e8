"""A layer as kernels see it, and all that follows its product: the bias, layer norm and ReLU.

Kernels work on the very memory of a network's flat weights, so everything else sees an ordinary module.
"""

from collections.abc import Iterable

import numpy as np
from torch import Tensor, nn

from dqn_runner.kernels.vectors import LANES, load, maximum, splat, store, total, where_positive
from dqn_runner.networks.weights import Weights
from dqn_runner.system.compiling import helper

NORM_EPSILON = 1e-5

# From `weight` on, each is where that parameter starts in the flat weights, or -1.
LAYER = np.dtype(
    [
        (name, np.int64)
        for name in ("outputs", "inputs", "relu", "weight", "bias", "gain", "shift", "sigma", "bias_sigma")
    ]
)


def layer_table(modules: Iterable[nn.Module], weights: Weights) -> np.ndarray:
    """A row for each dense or convolutional layer, which takes in the layer norm and the ReLU that follow it."""
    offsets = {id(parameter): at for parameter, at in zip(weights.parameters, weights.offsets, strict=False)}

    def at(parameter: Tensor | None) -> int:
        return -1 if parameter is None else offsets[id(parameter)]

    rows: list[dict[str, int]] = []
    for module in modules:
        if isinstance(module, nn.Linear | nn.Conv2d):
            rows.append({"outputs": len(module.weight), "inputs": module.weight[0].numel(), "relu": 0})
            names = {"weight": "weight", "bias": "bias", "sigma": "weight_sigma", "bias_sigma": "bias_sigma"}
            rows[-1] |= {key: at(getattr(module, name, None)) for key, name in names.items()}
        elif isinstance(module, nn.LayerNorm):
            rows[-1] |= {"gain": at(module.weight), "shift": at(module.bias)}
        elif isinstance(module, nn.ReLU):
            rows[-1]["relu"] = 1
        else:
            raise TypeError(f"no kernel computes {module}")
    return np.array([tuple(row.get(name, -1) for name in LAYER.names or ()) for row in rows], LAYER)


@helper
def part(memory: np.ndarray, at: int, rows: int, columns: int) -> np.ndarray:
    return memory[at : at + rows * columns].reshape(rows, columns)


@helper
def tape_size(layer: np.record, rows: int) -> int:
    """What a pass keeps of a layer: its outputs and, with layer norm, the normalised ones and each row's scale."""
    size = rows * layer.outputs
    return ((size if layer.gain < 0 else 2 * size + rows) + 15) // 16 * 16


@helper
def activate(weights: np.ndarray, layer: np.record, tape: np.ndarray, start: int, rows: int) -> None:
    """Turn the products at `tape[start:]` into the layer's outputs."""
    width, bias, gain, shift = layer.outputs, layer.bias, layer.gain, layer.shift
    size, floor = rows * width, np.float32(0 if layer.relu else -np.inf)
    if gain < 0:
        for row in range(rows):
            at = start + row * width
            for j in range(0, width, LANES):
                left = width - j
                store(tape, at + j, left, maximum(load(tape, at + j, left) + load(weights, bias + j, left), floor))
        return
    share = np.float32(1 / width)
    for row in range(rows):
        at, sums, squares = start + row * width, splat(0), splat(0)
        for j in range(0, width, LANES):
            value = load(tape, at + j, width - j) + load(weights, bias + j, width - j)
            store(tape, at + j, width - j, value)
            sums += value
        mean = total(sums) * share
        for j in range(0, width, LANES):
            centred = load(tape, at + j, width - j, mean) - mean
            squares += centred * centred
        scale = tape[start + 2 * size + row] = np.float32(1) / np.sqrt(
            total(squares) * share + np.float32(NORM_EPSILON)
        )
        for j in range(0, width, LANES):
            left = width - j
            normal = (load(tape, at + j, left) - mean) * scale
            store(tape, at + size + j, left, normal)
            value = normal * load(weights, gain + j, left) + load(weights, shift + j, left)
            store(tape, at + j, left, maximum(value, floor))


@helper
def activate_backward(
    weights: np.ndarray, gradient: np.ndarray, layer: np.record, tape: np.ndarray, start: int, delta: np.ndarray
) -> None:
    """Turn `delta` from the gradient at the outputs into that at the products, and write the parameters' own."""
    (rows, width), size, gain = delta.shape, delta.size, layer.gain
    if layer.relu:
        for at in range(0, size, LANES):
            store(delta, at, size - at, where_positive(load(tape, start + at, size - at), load(delta, at, size - at)))
    if gain >= 0:
        for j in range(0, width, LANES):
            left, gains, shifts = width - j, splat(0), splat(0)
            for at in range(j, size, width):
                value = load(delta, at, left)
                gains += value * load(tape, start + size + at, left)
                shifts += value
                store(delta, at, left, value * load(weights, gain + j, left))
            store(gradient, gain + j, left, gains)
            store(gradient, layer.shift + j, left, shifts)
        share = np.float32(1 / width)
        for row in range(rows):
            at, sums, products = row * width, splat(0), splat(0)
            for j in range(0, width, LANES):
                value = load(delta, at + j, width - j)
                sums += value
                products += value * load(tape, start + size + at + j, width - j)
            mean, along, scale = total(sums) * share, total(products) * share, tape[start + 2 * size + row]
            for j in range(0, width, LANES):
                normal = load(tape, start + size + at + j, width - j)
                store(delta, at + j, width - j, (load(delta, at + j, width - j) - mean - normal * along) * scale)
    for j in range(0, width, LANES):
        sums = splat(0)
        for at in range(j, size, width):
            sums += load(delta, at, width - j)
        store(gradient, layer.bias + j, width - j, sums)

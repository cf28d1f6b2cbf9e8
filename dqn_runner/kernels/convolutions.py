"""Forward and backward through a list of convolutions, each distinct patch once. `patches.py` has the idea."""

from typing import NamedTuple

import numpy as np
from torch import nn

from dqn_runner.envs.spec import Field
from dqn_runner.kernels.layers import activate, activate_backward, layer_table, part, tape_size
from dqn_runner.kernels.matmul import floats, matmul, transpose
from dqn_runner.kernels.patches import CELL, distinct
from dqn_runner.kernels.vectors import LANES, load, splat, store
from dqn_runner.networks.encoders import ImageEncoder
from dqn_runner.networks.inputs import one_hot_offsets
from dqn_runner.networks.weights import Weights
from dqn_runner.system.compiling import helper, long_kernel

CHUNK = 64  # patches that are gathered and multiplied at a time, so that they stay in the cache
PADDING = -1  # in place of a row: zeros


class Patches(NamedTuple):
    """What a batch of images comes to, whatever the weights."""

    cells: np.ndarray  # the floats of each distinct cell: a square of pixels, as wide as the first layer's stride
    sources: np.ndarray  # layer by layer, each distinct patch's rows in the table below, or PADDING
    counts: np.ndarray  # each layer's distinct patches
    grid: np.ndarray  # (batch, positions): the last layer's row at each


def supports(field: Field, part: ImageEncoder) -> bool:
    layers = [layer for layer in part.stages.modules() if isinstance(layer, nn.Conv2d)]
    plain = not (part.config.pool or part.config.renormalize or part.gate)
    plain = plain and all(layer.padding == (0, 0) for layer in layers)
    plain = plain and not (layers and layers[0].kernel_size[0] % layers[0].stride[0])  # it is read in whole cells
    return plain and not (field.kind == "codes" and (part.padding or part.config.padding == "same"))


class Convolutions:
    def __init__(self, field: Field, encoder: ImageEncoder, weights: Weights) -> None:
        modules = [module for stage in encoder.stages for module in stage.children()]
        pads = [module.padding for module in modules if isinstance(module, nn.ZeroPad2d)]
        modules = [module for module in modules if not isinstance(module, nn.ZeroPad2d)]
        first, *others = (module for module in modules if isinstance(module, nn.Conv2d))
        self._field, self._weights, self._layers = field, weights.flat.numpy(), layer_table(modules, weights)
        self._motion, self._cell = encoder.motion, (cell := first.stride[0])
        side = first.kernel_size[0] // cell
        # Each layer's side and stride, and its padding on the left, right, top and bottom. The first pads pixels.
        self._windows = np.zeros((1 + len(others), 6), np.int64)
        self._windows[:, :2] = [(side, 1), *((layer.kernel_size[0], layer.stride[0]) for layer in others)]
        self._windows[1:, 2:] = pads[1:] or 0
        left, right, top, bottom = edges = pads[0] if pads else encoder.padding or (0, 0, 0, 0)
        self._padding = ((0, 0), (0, 0), (top, bottom), (left, right)) if any(edges) else None
        self._words = (field.kind, cell, (left + field.shape[2] + right) % CELL) == ("image", CELL, 0)
        # The first layer's weights lie as (y, x, channel), and its patches as (cell's y, cell's x, channel, y, x).
        places = np.arange(first.weight[0].numel()).reshape(side, cell, side, cell, -1)
        self._order = places.transpose(0, 2, 4, 1, 3).ravel()

    def prepare(self, frames: np.ndarray) -> Patches:
        cells, *rest = self._patches(frames)
        return Patches(self._motion(cells), *rest)

    def _patches(self, frames: np.ndarray) -> Patches:
        field, cell = self._field, self._cell
        planes = frames.reshape(len(frames), -1, *frames.shape[3:])
        planes = np.ascontiguousarray(np.pad(planes, self._padding) if self._padding else planes)
        if self._words and planes.dtype == np.uint8:  # four pixels at a time
            table, *rest = _find(planes.view(np.int32), cell, 1, self._windows)
            return Patches(_from_bytes(table.view(np.uint8), np.float32(1 / field.scale)), *rest)
        table, *rest = _find(planes.astype(np.float32, copy=False).view(np.int32), cell, cell, self._windows)
        cells = table.view(np.float32)
        if field.kind != "codes":
            return Patches(cells * np.float32(1 / field.scale), *rest)
        offsets, area = one_hot_offsets(field), cell * cell
        hot = np.zeros((len(cells), offsets[-1] * area), np.float32)
        places = (cells.reshape(len(cells), -1, area).astype(int) + offsets[:-1, None]) * area + np.arange(area)
        hot[np.arange(len(cells))[:, None, None], places] = 1
        return Patches(hot, *rest)

    def forward(self, patches: Patches) -> tuple[np.ndarray, np.ndarray]:
        return _forward(self._weights, self._layers, self._order, *patches)

    def backward(self, patches: Patches, tape: np.ndarray, delta: np.ndarray, gradient: np.ndarray) -> None:
        _backward(self._weights, gradient, self._layers, self._order, *patches, tape, np.ascontiguousarray(delta))


@long_kernel
def _find(
    planes: np.ndarray, height: int, width: int, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    grid, cells = distinct(planes, height, width, height, width)
    room = 0
    for depth in range(len(windows)):
        room += grid.size * windows[depth, 0] ** 2
    sources, counts, at = np.empty(room, np.int32), np.empty(len(windows), np.int64), 0
    for depth in range(len(windows)):
        side, stride, left, right, top, bottom = windows[depth]
        if left + right + top + bottom:
            batch, _, rows, columns = grid.shape
            inner, grid = grid, np.full((batch, 1, top + rows + bottom, left + columns + right), PADDING, np.int32)
            grid[:, :, top : top + rows, left : left + columns] = inner
        grid, patches = distinct(grid, side, side, stride, stride)
        counts[depth] = len(patches)
        for row in patches.ravel():
            sources[at] = row
            at += 1
    return cells, sources, counts, grid.reshape(len(grid), grid.shape[2] * grid.shape[3])


@long_kernel
def _from_bytes(table: np.ndarray, scale: np.float32) -> np.ndarray:
    cells = floats(len(table), table.shape[1])
    source, result = table.ravel(), cells.ravel()
    for i in range(len(source)):
        result[i] = np.float32(source[i]) * scale
    return cells


@helper
def _gather(table: np.ndarray, sources: np.ndarray, first: int, result: np.ndarray) -> None:
    """Fill `result` with the rows that `sources[first:]` name."""
    width = table.shape[1]
    for i in range(result.size // width):
        at = sources[first + i] * width
        for j in range(0, width, LANES):
            store(result, i * width + j, width - j, load(table, at + j, width - j) if at >= 0 else splat(0))


@helper
def _scatter(table: np.ndarray, sources: np.ndarray, first: int, values: np.ndarray) -> None:
    """The reverse of `_gather`: twins add up."""
    width = table.shape[1]
    for i in range(values.size // width):
        at = sources[first + i] * width
        for j in range(0, width if at >= 0 else 0, LANES):
            store(table, at + j, width - j, load(table, at + j, width - j) + load(values, i * width + j, width - j))


@helper
def _zeros(rows: int, columns: int) -> np.ndarray:
    result = floats(rows, columns)
    result.fill(0)
    return result


@long_kernel
def _forward(
    weights: np.ndarray,
    layers: np.ndarray,
    order: np.ndarray,
    table: np.ndarray,
    sources: np.ndarray,
    counts: np.ndarray,
    grid: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    size = start = first = np.int64(0)
    for depth in range(len(layers)):
        size += tape_size(layers[depth], counts[depth])
    tape = floats(np.int64(1), size).ravel()
    for depth in range(len(layers)):
        layer, rows = layers[depth], counts[depth]
        outputs, inputs = layer.outputs, layer.inputs
        matrix = transpose(part(weights, layer.weight, outputs, inputs), floats(inputs, outputs))
        if depth == 0:
            plain, matrix = matrix, floats(inputs, outputs)
            for i in range(inputs):
                for j in range(0, outputs, LANES):
                    store(matrix, i * outputs + j, outputs - j, load(plain, order[i] * outputs + j, outputs - j))
        chunk = floats(np.int64(CHUNK), inputs)
        for top in range(0, rows, CHUNK):
            patches = chunk[: rows - top]
            _gather(table, sources, first, patches)
            matmul(patches, matrix, part(tape, start + top * outputs, len(patches), outputs), np.bool_(False))
            first += patches.size // table.shape[1]
        activate(weights, layer, tape, start, rows)
        table, start = part(tape, start, rows, outputs), start + tape_size(layer, rows)
    features = floats(len(grid), grid.shape[1] * table.shape[1])
    _gather(table, grid.ravel(), np.int64(0), features)
    return features, tape


@long_kernel
def _backward(
    weights: np.ndarray,
    gradient: np.ndarray,
    layers: np.ndarray,
    order: np.ndarray,
    cells: np.ndarray,
    sources: np.ndarray,
    counts: np.ndarray,
    grid: np.ndarray,
    tape: np.ndarray,
    at_features: np.ndarray,
) -> None:
    start, first, width = 0, 0, cells.shape[1]
    for depth in range(len(layers)):
        start += tape_size(layers[depth], counts[depth])
        first += counts[depth] * layers[depth].inputs // width
        width = layers[depth].outputs
    delta = _zeros(counts[-1], width)
    _scatter(delta, grid.ravel(), np.int64(0), at_features)
    for depth in range(len(layers) - 1, -1, -1):
        layer, rows, table = layers[depth], counts[depth], cells
        outputs, inputs = layer.outputs, layer.inputs
        start -= tape_size(layer, rows)
        activate_backward(weights, gradient, layer, tape, start, delta)
        if depth:
            below = layers[depth - 1]
            table = part(tape, start - tape_size(below, counts[depth - 1]), counts[depth - 1], below.outputs)
        each = inputs // table.shape[1]
        first -= rows * each
        earlier, chunk = _zeros(len(table) if depth else 0, table.shape[1]), floats(np.int64(CHUNK), inputs)
        sums = _zeros(outputs, inputs)
        for top in range(0, rows, CHUNK):
            patches, deltas = chunk[: rows - top], delta[top : top + CHUNK]
            _gather(table, sources, first + top * each, patches)
            matmul(deltas.T, patches, sums, np.bool_(True))
            if depth:
                matmul(deltas, part(weights, layer.weight, outputs, inputs), patches, np.bool_(False))
                _scatter(earlier, sources, first + top * each, patches)
        for j in range(outputs):
            for i in range(inputs):
                gradient[layer.weight + j * inputs + (i if depth else order[i])] = sums[j, i]
        delta = earlier

"""Convolutions that work out each distinct patch of a batch once.

Game screens are mostly the same background, so most patches of a batch have twins, and twins have the same output.
A layer's output is therefore held as a table of distinct rows and a grid that names each position's row. Twins are
found by comparing, not by hash alone: the result and the gradient are those of the plain layers.
"""

from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dqn_runner.envs.spec import Field
from dqn_runner.networks.encoders import ImageEncoder
from dqn_runner.networks.inputs import ImageInput
from dqn_runner.system.compiling import helper, kernel

CELL = 4  # pixels; a cell's row is one 32-bit word, and the first layer's stride
VARIED = 0.5  # with more than this share of its cells distinct, as in a 3-D view, a batch takes the plain layers


def supports(field: Field, part: nn.Module) -> bool:
    if not isinstance(part, ImageEncoder) or part.gate is not None or (field.kind, field.dtype) != ("image", "uint8"):
        return False
    first = next(layer for layer in part.modules() if isinstance(layer, nn.Conv2d))
    plain = (part.config.padding, part.config.pool, part.config.renormalize) == ("valid", 0, False)
    return plain and first.stride == (CELL, CELL) and (field.padded or field.shape[2] % CELL == 0)


class StoredFrames(ImageInput):
    """Leaves the frames as they are, for a `PatchEncoder`."""

    def forward(self, frames: Tensor) -> Tensor:
        return frames

    def floats(self, stored: Tensor) -> Tensor:
        return super().forward(stored)


class PatchEncoder(ImageEncoder):
    """Takes the stored frames, and converts only the distinct cells to floats."""

    source: ImageInput

    def forward(self, images: Tensor, mission: Tensor | None) -> Tensor:
        if images.is_floating_point():  # a loss has made these itself
            return super().forward(images, mission)
        if torch.is_autocast_enabled("cpu"):
            return super().forward(self.source(images), mission)
        frames = functional.pad(images, self.padding) if self.padding else images
        grid, cells = distinct(frames.flatten(1, 2).contiguous().numpy().view(np.int32), CELL, 1, CELL, 1)
        if len(cells) > VARIED * grid.size:
            return super().forward(self.source(images), mission)
        table = self.motion(torch.from_numpy(cells.view(np.uint8)).float().mul_(self.source.scale))
        for depth, stage in enumerate(self.stages):
            first, *pointwise = stage.children()
            layer = cast(nn.Conv2d, first)
            unit = 1 if depth else CELL
            side, stride = layer.kernel_size[0] // unit, layer.stride[0] // unit
            grid, patches = distinct(grid, side, side, stride, stride)
            weight = layer.weight.unflatten(3, (side, unit)).unflatten(2, (side, unit)).permute(0, 2, 4, 1, 3, 5)
            table = functional.linear(_Rows.apply(table, patches), weight.flatten(1), layer.bias)
            for each in pointwise:
                table = each(table)
        return _Rows.apply(table, grid.reshape(len(grid), -1))


class _Rows(torch.autograd.Function):
    """`table[rows].flatten(1)`"""

    @staticmethod
    def forward(context: Any, table: Tensor, rows: np.ndarray) -> Tensor:
        context.rows, context.shape = rows, table.shape
        return table.index_select(0, torch.from_numpy(rows).flatten()).view(len(rows), -1)

    @staticmethod
    def backward(context: Any, delta: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        totals = torch.zeros(context.shape)
        _add_rows(totals.numpy(), context.rows.ravel(), delta.reshape(-1, totals.shape[1]).contiguous().numpy())
        return totals, None


@kernel
def _add_rows(totals: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(rows)):
        total, value = totals[rows[i]], values[i]
        for j in range(len(total)):
            total[j] += value[j]


@kernel
def distinct(planes: np.ndarray, height: int, width: int, down: int, across: int) -> tuple[np.ndarray, np.ndarray]:
    """Slides a window over `(batch, channels, y, x)` integers. Returns each position's row in a table of the distinct
    windows, as one channel, and that table."""
    u64 = np.uint64  # an unsigned index needs no check for a negative one
    batch, channels, rows, columns = planes.shape
    offsets = np.array(
        [u64((c * rows + y) * columns + x) for c in range(channels) for y in range(height) for x in range(width)]
    )
    grid = np.empty((batch, 1, (rows - height) // down + 1, (columns - width) // across + 1), np.int32)
    table, count, size = np.empty((grid.size, len(offsets)), np.int32), 0, u64(len(offsets))
    bits = int(np.log2(grid.size)) + 2
    slots = np.full(1 << bits, -1, np.int32)
    values, known, found = planes.ravel(), table.ravel(), 0
    area = rows * columns
    moved, spare = np.ones(area, np.int32), np.empty(area, np.int32)  # 0 where a window is as in the image before
    for b in range(batch):
        if b:
            _compare(values, u64((b - 1) * channels * area), channels, moved)
            _spread(moved, spare, width, 1)
            _spread(spare, moved, height, columns)
        for y in range(grid.shape[2]):
            for x in range(grid.shape[3]):
                if not moved[u64(y * down * columns + x * across)]:
                    grid[b, 0, y, x] = grid[u64(b - 1), 0, y, x]
                    continue
                differs = 1
                corner = u64((b * channels * rows + y * down) * columns + x * across)
                if count:  # many of the others repeat the last that was looked up
                    differs = _differs(values, corner, offsets, known, u64(found) * size)
                if differs:
                    mixed = u64(0)
                    for offset in offsets:
                        mixed = (mixed + u64(values[corner + offset])) * u64(0x9E3779B97F4A7C15)
                    slot = np.int64(mixed >> u64(64 - bits))
                    while slots[slot] >= 0 and _differs(values, corner, offsets, known, u64(slots[slot]) * size):
                        slot = (slot + 1) & (len(slots) - 1)
                    if slots[slot] < 0:
                        for k in range(len(offsets)):
                            table[count, k] = values[corner + offsets[k]]
                        slots[slot] = count
                        count += 1
                    found = slots[slot]
                grid[b, 0, y, x] = found
    return grid, table[:count]


@partial(helper, inline="always")
def _differs(values: np.ndarray, corner: np.uint64, offsets: np.ndarray, known: np.ndarray, start: np.uint64) -> int:
    for k in range(len(offsets)):
        if values[corner + offsets[k]] != known[start + np.uint64(k)]:
            return 1
    return 0


@helper
def _compare(values: np.ndarray, start: np.uint64, channels: int, moved: np.ndarray) -> None:
    """Marks where the image at `start` and the next one differ in any channel."""
    area = np.uint64(len(moved))
    moved[:] = 0
    for channel in range(channels):
        first = start + np.uint64(channel) * area
        second = first + np.uint64(channels) * area
        for i in range(area):
            moved[i] |= values[first + i] ^ values[second + i]


@helper
def _spread(marks: np.ndarray, result: np.ndarray, count: int, stride: int) -> None:
    """Marks each place where any of `count` is marked, from there on and `stride` apart."""
    result[:] = 0
    for k in range(count):
        for i in range(np.uint64(len(marks) - k * stride)):
            result[i] |= marks[i + np.uint64(k * stride)]

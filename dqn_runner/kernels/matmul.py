"""Matrix products for small layers.

A BLAS repacks its operands on each call, which at these sizes costs about as much as the arithmetic. Here a tile of the
result stays in vector registers while the operands are read where they lie.
"""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dqn_runner.kernels.vectors import (
    I64,
    LANES,
    VECTOR,
    call,
    load,
    read,
    repeated,
    splat,
    store,
    total,
    transpose_block,
    write,
)
from dqn_runner.system.compiling import helper

WIDEST = 4 if LANES == 16 else 2  # vectors across a tile; more would run out of registers
FEW = 4  # up to this many rows or outputs, dot products beat tiles
CACHED = 1 << 17  # floats that stay near the core while a product is worked out


def _tile(height: int, vectors: int, partial: bool = False) -> Any:
    """Makes `tile(a, b, c, i, j, add)`, for `height` rows and `vectors * LANES` columns of a @ b from [i, j] on.

    Rows past the end repeat the last one. With `partial`, columns past the end are neither read nor written.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def at(matrix: int, row: Any, column: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, signature.args[matrix], arrays[matrix], [row, column])

        arrays = [context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(3)]
        (length, depth), (_, width) = (cgutils.unpack_tuple(builder, array.shape) for array in arrays[:2])
        i, j, add = arguments[3:]
        last, count = builder.sub(length, I64(1)), builder.sub(width, j) if partial else None
        rows = [call(builder, "llvm.smin.i64", I64, builder.add(i, I64(r)), last) for r in range(height)]
        columns = [builder.add(j, I64(v * LANES)) for v in range(vectors)]
        sums = [[cgutils.alloca_once_value(builder, VECTOR(None)) for _ in columns] for _ in rows]
        places = [(at(2, row, j), sums[r][v]) for r, row in enumerate(rows) for v, j in enumerate(columns)]

        with builder.if_then(add):
            for place, each in places:
                builder.store(read(builder, place, count, VECTOR(None)), each)
        with cgutils.for_range(builder, depth) as loop:
            right = [read(builder, at(1, loop.index, column), count, VECTOR(None)) for column in columns]
            for row, totals in zip(rows, sums, strict=True):
                left = repeated(builder, builder.load(at(0, row, loop.index)))
                for factor, each in zip(right, totals, strict=True):
                    product = call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, left, factor, builder.load(each))
                    builder.store(product, each)
        for place, each in places:
            write(builder, place, count, builder.load(each))
        return context.get_dummy_value()

    @intrinsic
    def tile(typing: Any, a: Any, b: Any, c: Any, i: Any, j: Any, add: Any) -> Any:
        if b.layout == c.layout == "C" and a.dtype == b.dtype == c.dtype == types.float32:
            return types.void(a, b, c, types.int64, types.int64, types.boolean), generate
        return None

    return tile


_wide, _half, _edge = _tile(4, WIDEST), _tile(8, WIDEST // 2), _tile(8, 1, partial=True)


@helper
def matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray, add: bool) -> None:
    """c = a @ b, or with `add` c += a @ b, in float32. `a` may have any strides."""
    # Rows of c that are finished together. A large one is written in order, unless b would come from memory each time.
    band = 8 if c.size > CACHED and b.size <= 2 * CACHED else len(a)
    for top in range(0, len(a), band):
        j, bottom = 0, min(top + band, len(a))
        while j < b.shape[1]:
            vectors = (b.shape[1] - j) // LANES
            if vectors >= WIDEST:
                for i in range(top, bottom, 4):
                    _wide(a, b, c, i, j, add)
                j += WIDEST * LANES
            elif vectors >= WIDEST // 2:
                for i in range(top, bottom, 8):
                    _half(a, b, c, i, j, add)
                j += WIDEST // 2 * LANES
            else:
                for i in range(top, bottom, 8):
                    _edge(a, b, c, i, j, add)
                j += LANES


@helper
def transpose(source: np.ndarray, result: np.ndarray) -> np.ndarray:
    for i in range(0, len(source), LANES):
        for j in range(0, source.shape[1], LANES):
            transpose_block(source, result, i, j)  # type: ignore[call-arg]
    return result


@helper
def copy(source: np.ndarray, result: np.ndarray) -> None:
    for at in range(0, result.size, LANES):
        store(result, at, result.size - at, load(source, at, result.size - at))


@helper
def aligned(memory: np.ndarray) -> int:
    """The first place that starts a cache line. From there on, no vector straddles two."""
    return -int(np.int64(memory.ctypes.data)) % 64 // 4


@helper
def floats(rows: int, columns: int) -> np.ndarray:
    memory = np.empty(rows * columns + 16, np.float32)
    start = aligned(memory)
    return memory[start : start + rows * columns].reshape(rows, columns)


@helper
def linear(x: np.ndarray, matrix: np.ndarray, y: np.ndarray) -> None:
    """y = x @ matrix.T. A tile needs one side transposed, and this takes whichever is cheaper."""
    (rows, inputs), outputs, no = x.shape, len(matrix), np.bool_(False)
    down, across, deep = -(-rows // LANES), -(-outputs // LANES), -(-inputs // LANES)  # in squares to transpose
    if min(rows, outputs) <= FEW or (rows < LANES and inputs >= 16 * LANES):
        _dots(x, matrix, y)
    elif rows < LANES or (outputs >= LANES and across * deep <= down * (across + deep)):
        matmul(x, transpose(matrix, floats(inputs, outputs)), y, no)
    else:
        turned = floats(outputs, rows)
        matmul(matrix, transpose(x, floats(inputs, rows)), turned, no)
        transpose(turned, y)


@helper
def _dots(x: np.ndarray, matrix: np.ndarray, y: np.ndarray) -> None:
    """Four outputs at a time, which share each load of x and keep four sums in flight."""
    outputs, inputs = matrix.shape
    for j0 in range(0, outputs, 4):
        j1, j2, j3 = min(j0 + 1, outputs - 1), min(j0 + 2, outputs - 1), min(j0 + 3, outputs - 1)
        for b in range(len(x)):
            s0 = s1 = s2 = s3 = splat(0)
            for i in range(0, inputs, LANES):
                left = inputs - i
                values = load(x, b * inputs + i, left)
                s0 += values * load(matrix, j0 * inputs + i, left)
                s1 += values * load(matrix, j1 * inputs + i, left)
                s2 += values * load(matrix, j2 * inputs + i, left)
                s3 += values * load(matrix, j3 * inputs + i, left)
            y[b, j0], y[b, j1], y[b, j2], y[b, j3] = total(s0), total(s1), total(s2), total(s3)

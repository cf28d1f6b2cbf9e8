"""Matrix products for small layers.

A BLAS repacks its operands on each call, which at these sizes costs about as much as the arithmetic. Here a tile of the
result stays in vector registers while the operands are read where they lie. Numba does not find such code by itself,
so the tile is written in LLVM's portable vector types.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic


def _vector_unit() -> tuple[int, int]:
    """The floats in a vector register, and how many vectors wide a tile can be without running out of registers."""
    try:
        features = binding.get_host_cpu_features()
    except RuntimeError:
        return 4, 2
    return (16, 4) if features.get("avx512f") else (8, 2) if features.get("avx") else (4, 2)


LANES, WIDEST = _vector_unit()
ROWS = 4


def _tile(vectors: int, partial: bool = False) -> Any:
    """Makes `tile(a, b, c, i, j)`, which sets `ROWS` rows and `vectors * LANES` columns of c = a @ b, from c[i, j] on.

    Rows past the end repeat the last one. With `partial`, columns past the end are neither read nor written.
    """
    f32, i32, i64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
    vector, flags = ir.VectorType(f32, LANES), ir.VectorType(ir.IntType(1), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)

        def splat(scalar: Any) -> Any:
            empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
            first = builder.insert_element(empty, scalar, i32(0))
            return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(i32, LANES), None))

        def at(matrix: int, row: Any, column: Any, kind: Any = vector) -> Any:
            address = cgutils.get_item_pointer(context, builder, signature.args[matrix], arrays[matrix], [row, column])
            return builder.bitcast(address, kind.as_pointer())

        arrays = [context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(3)]
        (height, depth), (_, width) = (cgutils.unpack_tuple(builder, array.shape) for array in arrays[:2])
        i, j = arguments[3:]
        rows = [call("llvm.smin.i64", i64, builder.add(i, i64(r)), builder.sub(height, i64(1))) for r in range(ROWS)]
        columns = [builder.add(j, i64(v * LANES)) for v in range(vectors)]
        lanes = ir.Constant(ir.VectorType(i64, LANES), list(range(LANES)))
        inside = builder.icmp_signed("<", lanes, splat(builder.sub(width, j))) if partial else flags([1] * LANES)
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in columns] for _ in rows]

        with cgutils.for_range(builder, depth) as loop:
            load = f"llvm.masked.load.v{LANES}f32.p0"
            right = [call(load, vector, at(1, loop.index, column), i32(4), inside, vector(None)) for column in columns]
            for row, totals in zip(rows, sums, strict=True):
                left = splat(builder.load(at(0, row, loop.index, f32)))
                for factor, total in zip(right, totals, strict=True):
                    builder.store(call(f"llvm.fmuladd.v{LANES}f32", vector, left, factor, builder.load(total)), total)

        store = f"llvm.masked.store.v{LANES}f32.p0"
        for row, totals in zip(rows, sums, strict=True):
            for column, total in zip(columns, totals, strict=True):
                call(store, ir.VoidType(), builder.load(total), at(2, row, column), i32(4), inside)
        return context.get_dummy_value()

    @intrinsic
    def tile(typing: Any, a: Any, b: Any, c: Any, i: Any, j: Any) -> Any:
        if b.layout == c.layout == "C" and a.dtype == b.dtype == c.dtype == types.float32:
            return types.void(a, b, c, types.int64, types.int64), generate
        return None

    return tile


_wide, _half, _edge = _tile(WIDEST), _tile(WIDEST // 2), _tile(1, partial=True)


@njit(cache=True)
def matmul(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """c = a @ b in float32. `a` may have any strides."""
    j = 0
    while j < b.shape[1]:
        vectors = (b.shape[1] - j) // LANES
        for i in range(0, len(a), ROWS):
            if vectors >= WIDEST:
                _wide(a, b, c, i, j)
            elif vectors >= WIDEST // 2:
                _half(a, b, c, i, j)
            else:
                _edge(a, b, c, i, j)
        j += LANES * (WIDEST if vectors >= WIDEST else WIDEST // 2 if vectors >= WIDEST // 2 else 1)
    return c

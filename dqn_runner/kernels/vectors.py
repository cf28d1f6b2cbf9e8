"""One vector register of floats, as a type that kernels can compute with.

Numba vectorises long loops by itself, but not the short rows of a small network. These are LLVM's portable vector
types, so they compile for any processor. Places are offsets into an array's memory, and nothing checks them.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from dqn_runner.system.compiling import cpu_features

_FEATURES = cpu_features().split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4

F32, I32, I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(F32, LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR)


vector = _VectorType("dqn_runner.vector")


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def repeated(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, I32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(I32, LANES), None))


def read(builder: Any, address: Any, count: Any, fill: Any) -> Any:
    """The `count` floats at an address, and then `fill`. Without a count, a whole vector."""
    address = builder.bitcast(address, VECTOR.as_pointer())
    if count is None:
        return builder.load(address, align=4)
    return call(builder, f"llvm.masked.load.v{LANES}f32.p0", VECTOR, address, I32(4), _first(builder, count), fill)


def write(builder: Any, address: Any, count: Any, value: Any) -> None:
    address = builder.bitcast(address, VECTOR.as_pointer())
    if count is None:
        builder.store(value, address, align=4)
    else:
        call(
            builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), value, address, I32(4), _first(builder, count)
        )


def _first(builder: Any, count: Any) -> Any:
    lanes = ir.Constant(ir.VectorType(I32, LANES), list(range(LANES)))
    return builder.icmp_signed("<", lanes, repeated(builder, builder.trunc(count, I32)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _whole_or_part(builder: Any, count: Any, emit: Callable[[Any], Any]) -> None:
    """Masks are slow on many processors, so whole vectors go without."""
    with builder.if_else(builder.icmp_signed(">=", count, I64(LANES)), likely=True) as (whole, part):
        with whole:
            emit(None)
        with part:
            emit(count)


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, result = _address(context, builder, signature, arguments), cgutils.alloca_once(builder, VECTOR)
    fill = repeated(builder, arguments[3]) if len(arguments) > 3 else VECTOR(None)
    _whole_or_part(builder, arguments[2], lambda count: builder.store(read(builder, address, count, fill), result))
    return builder.load(result)


def load(array: Any, at: int, count: int, fill: float = 0.0) -> Any:
    """Up to `count` floats from a place on; the other lanes hold `fill`."""


def store(array: Any, at: int, count: int, value: Any) -> None:
    """Write up to `count` lanes."""


def splat(value: Any) -> Any:
    """A number in every lane."""


def total(value: Any) -> Any:
    """The sum of the lanes."""


def largest(value: Any) -> Any:
    """The largest lane."""


def maximum(value: Any, floor: Any) -> Any:
    """NaN in `value` stays, here and in `minimum`."""


def minimum(value: Any, ceiling: Any) -> Any: ...


def where_positive(test: Any, value: Any) -> Any:
    """`value`, or 0 in the lanes where `test` is not above 0."""


def exp(value: Any) -> Any:
    """For values up to 0, as a softmax has them. Below -60 it is 0, which keeps subnormal numbers out."""


@type_callable(load)
def _type_load(context: Any) -> Any:
    def typer(array: Any, at: Any, count: Any, fill: Any = None) -> Any:
        return vector(array, types.int64, types.int64, *[types.float32] * (fill is not None))

    return typer


@type_callable(store)
def _type_store(context: Any) -> Any:
    return lambda array, at, count, value: types.void(array, types.int64, types.int64, vector)


lower_builtin(load, types.Array, types.int64, types.int64)(_load)
lower_builtin(load, types.Array, types.int64, types.int64, types.float32)(_load)


@lower_builtin(store, types.Array, types.int64, types.int64, vector)
def _store(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = _address(context, builder, signature, arguments)
    _whole_or_part(builder, arguments[2], lambda count: write(builder, address, count, arguments[3]))
    return context.get_dummy_value()


def _define(function: Any, emit: Callable[..., Any], result: Any = vector) -> None:
    """Give a function of one or two vectors its code. A number among the arguments stands for a vector of it."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return emit(builder, *(x if x.type == VECTOR else repeated(builder, x) for x in arguments))

    def typer(first: Any, second: Any = None) -> Any:
        given = [first] if second is None else [first, second]
        if vector in given or function is splat:
            return result(*(kind if kind == vector else types.float32 for kind in given))
        return None

    type_callable(function)(lambda context: typer)
    for kinds in ((vector,), (vector, vector), (vector, types.float32), (types.float32, vector)):
        lower_builtin(function, *kinds)(lower)
    if function is splat:
        lower_builtin(function, types.float32)(lower)


def _halving(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            halves = (ir.Constant(ir.VectorType(I32, half), list(range(at, at + half))) for at in (0, half))
            x = combine(builder, *(builder.shuffle_vector(x, x, lanes) for lanes in halves))
        return builder.extract_element(x, I32(0))

    return emit


def _maximum(builder: Any, x: Any, floor: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, floor), floor, x)


def _exp(builder: Any, x: Any) -> Any:
    """2^n · 2^f, with n whole and the series of 2^f for |f| ≤ 1/2."""
    power = builder.fmul(_maximum(builder, x, VECTOR(-61.0)), VECTOR(math.log2(math.e)))
    whole = call(builder, f"llvm.rint.v{LANES}f32", VECTOR, power)
    fraction, series = builder.fsub(power, whole), VECTOR(None)
    for k in range(6, -1, -1):
        series = builder.fadd(builder.fmul(series, fraction), VECTOR(math.log(2) ** k / math.factorial(k)))
    integers = ir.VectorType(I32, LANES)
    exponent = builder.bitcast(builder.fadd(whole, VECTOR(2.0**23 + 127)), integers)  # n + 127 in the lowest bits
    scaled = builder.fmul(series, builder.bitcast(builder.shl(exponent, integers(23)), VECTOR))
    return builder.select(builder.fcmp_ordered("<", x, VECTOR(-60.0)), VECTOR(None), scaled)


for _function in (operator.add, operator.iadd):
    _define(_function, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(splat, lambda builder, x: x)
_define(total, _halving(ir.IRBuilder.fadd), types.float32)
_define(largest, _halving(_maximum), types.float32)
_define(maximum, _maximum)
_define(minimum, lambda builder, x, ceiling: builder.select(builder.fcmp_ordered(">", x, ceiling), ceiling, x))
_define(
    where_positive,
    lambda builder, test, x: builder.select(builder.fcmp_ordered(">", test, VECTOR(None)), x, VECTOR(None)),
)
_define(exp, _exp)


@intrinsic
def transpose_block(typing: Any, source: Any, result: Any, i: Any, j: Any) -> Any:
    """Copy the square of up to `LANES` rows and columns at source[i, j] to result[j, i]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [context.make_array(signature.args[n])(context, builder, arguments[n]) for n in range(2)]
        (height, width), (i, j) = cgutils.unpack_tuple(builder, arrays[0].shape), arguments[2:]
        down, across = builder.sub(height, i), builder.sub(width, j)

        def at(array: Any, row: Any, length: Any, column: Any) -> Any:
            return builder.gep(array.data, [builder.add(builder.mul(row, length), column)])

        def emit(partial: Any) -> None:
            def count(line: int, lines: Any, length: Any) -> Any:
                inside = builder.icmp_signed("<", I64(line), lines)
                return None if partial is None else builder.select(inside, length, I64(0))

            rows = [
                read(builder, at(arrays[0], builder.add(i, I64(r)), width, j), count(r, down, across), VECTOR(None))
                for r in range(LANES)
            ]
            half = LANES // 2
            zips = [[start + k // 2 + k % 2 * LANES for k in range(LANES)] for start in (0, half)]
            for _ in range(LANES.bit_length() - 1):  # each round of interleaving rotates a place's bits by one
                rows = [
                    builder.shuffle_vector(rows[r], rows[r + half], ir.Constant(ir.VectorType(I32, LANES), lanes))
                    for r in range(half)
                    for lanes in zips
                ]
            for r, row in enumerate(rows):
                write(builder, at(arrays[1], builder.add(j, I64(r)), height, i), count(r, across, down), row)

        _whole_or_part(builder, call(builder, "llvm.smin.i64", I64, down, across), emit)
        return context.get_dummy_value()

    return types.void(source, result, types.int64, types.int64), generate

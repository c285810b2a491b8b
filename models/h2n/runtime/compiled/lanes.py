"""`Lanes`: one float32 for each of `LANES` candidates, held in vector registers.

Numba vectorises simple loops by itself, but keeps no sums in registers across them and calls libm for each logarithm.
A *tile* is a [numbers, LANES] array.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model

from h2n.runtime.arrays import Array

Lanes = Any
_F = TypeVar("_F", bound=Callable[..., Any])

# Two registers' worth, so that each weight that is loaded serves two multiplications.
LANES = 32 if binding.get_host_cpu_features().get("avx512f") else 16
OPTIONS = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS, _EXPONENT_OF_ONE = 23, 127
CACHE_LINE = 64
# Casts for compiled code. Numba widens whatever meets a Python number, and checks a signed index for being negative.
f32 = cast(Callable[[Any], float], np.float32)
i32 = cast(Callable[[Any], int], np.int32)
i64 = cast(Callable[[Any], int], np.int64)
u32 = cast(Callable[[Any], int], np.uint32)
u64 = cast(Callable[[Any], int], np.uint64)


def compiled(function: _F, **options: bool) -> _F:
    """For a function that only compiled code calls."""
    dispatcher = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS, **options)(function)
    # Otherwise it is compiled again for each constant that it is given.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(types.unliteral, kinds)), named)
    return cast(_F, dispatcher)


def inlined(function: _F) -> _F:
    """For one in an inner loop. It counts no references, so it can neither allocate an array nor return one."""
    return compiled(function, _nrt=False, forceinline=True)


def primitive(typer: Callable[..., Any]) -> Any:
    return intrinsic(typer)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _FLOATS)


def _broadcast(context: Any, builder: Any, source: Any, _: Any, value: Any) -> Any:
    number = context.cast(builder, value, source, types.float32)
    return builder.shuffle_vector(
        builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0)), _FLOATS(None), _INTEGERS(None)
    )


lower_cast(types.Number, _LanesType)(_broadcast)


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Numbers among its arguments are broadcast."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            return _lanes(*[_lanes] * arity) if _lanes in arguments else None

    infer_global(function)(Typing)
    lower_builtin(function, *[_LanesType] * arity)(lambda _, builder, __, values: emit(builder, *values))


def _llvm(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), values)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_operator, 2, lambda b, x, y, name=_instruction: getattr(b, name)(x, y, flags=["contract"]))
_define(operator.neg, 1, lambda builder, x: builder.fneg(x))
_define(abs, 1, lambda builder, x: _llvm(builder, "fabs", x))


def _unary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x: (_lanes(_lanes), lambda _, builder, __, values: emit(builder, *values)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: (_lanes(_lanes, _lanes), lambda _, builder, __, values: emit(builder, *values)))


def _ldexp(builder: Any, x: Any, power: Any) -> Any:
    added = builder.shl(builder.fptosi(power, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    return builder.bitcast(builder.add(builder.bitcast(x, _INTEGERS), added), _FLOATS)


sqrt = _unary(lambda builder, x: _llvm(builder, "sqrt", x))
maximum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))
# The second argument where the first is positive, and otherwise 0.
if_positive = _binary(lambda b, x, y: b.select(b.fcmp_ordered(">", x, _FLOATS(None)), y, _FLOATS(None)))
full = _unary(lambda _, x: x)
_rint = _unary(lambda builder, x: _llvm(builder, "rint", x))
_copysign = _binary(lambda builder, x, y: _llvm(builder, "copysign", x, y))
_bits = _unary(lambda builder, x: builder.sitofp(builder.bitcast(x, _INTEGERS), _FLOATS))
_times_two_to = _binary(_ldexp)


def _address(context: Any, builder: Any, kind: Any, values: Any, vector: Any) -> Any:
    array, row = values[:2]
    view, indices = context.make_array(kind)(context, builder, array), [row, *[row.type(0)] * (kind.ndim - 1)]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, kind, view, indices), vector.as_pointer())


@primitive
def load(_: Any, tile: Any, row: Any) -> Any:
    """A row of a tile, or of a flat array the numbers from that place on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, tile, values, _FLOATS), align=4, typ=_FLOATS)

    return _lanes(tile, types.intp), emit


@primitive
def store(_: Any, tile: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, tile, values, _FLOATS), align=4)

    return types.void(tile, types.intp, _lanes), emit


@primitive
def add_scaled(_: Any, table: Any, row: Any, factor: Any, numbers: Any) -> Any:
    """Adds `factor` times a short tuple of float32 to the start of a row."""
    vector = ir.VectorType(ir.FloatType(), len(numbers))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, factors, added = _address(context, builder, table, values, vector), vector(None), vector(None)
        for place, number in enumerate(cgutils.unpack_tuple(builder, values[3])):
            factors = builder.insert_element(factors, values[2], ir.IntType(32)(place))
            added = builder.insert_element(added, number, ir.IntType(32)(place))
        product = builder.fmul(factors, added, flags=["contract"])
        total = builder.fadd(builder.load(address, align=4, typ=vector), product, flags=["contract"])
        builder.store(total, address, align=4)

    return types.void(table, types.intp, types.float32, numbers), emit


@primitive
def prefetch(_: Any, table: Any, row: Any) -> Any:
    """Starts to bring the first numbers of a row into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, int32 = _address(context, builder, table, values, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(table, types.intp), emit


@primitive
def total(_: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{LANES}f32")
        return builder.call(function, [ir.FloatType()(0), *values], fastmath=["reassoc"])

    return types.float32(_lanes), emit


@compiled
def empty_tile(numbers: int) -> Array:
    """On whole lines of the cache: a load across two takes twice as long."""
    room = np.empty(numbers * LANES + CACHE_LINE // 4, np.float32)
    start = -np.int64(room.ctypes.data) % CACHE_LINE // 4
    return room[start : start + numbers * LANES].reshape(numbers, LANES)


@compiled
def new_tile(numbers: int) -> Array:
    tile = empty_tile(numbers)
    for row in range(numbers):
        store(tile, row, 0.0)
    return tile


@inlined
def compress(x: Lanes) -> Lanes:
    """About log2(1 + x), and odd: exact at the powers of two, and straight between them. That costs three steps."""
    return _copysign(_bits(abs(x) + 1.0) * 2.0**-_MANTISSA_BITS - _EXPONENT_OF_ONE, x)


@inlined
def power_of_two(x: float) -> float:
    """For one number, and straight between whole numbers likewise. It stops at 2 ** -60, where arithmetic is fast."""
    biased = max(f32(x), f32(-60)) + f32(_EXPONENT_OF_ONE)
    return f32(np.int32(biased * f32(2**_MANTISSA_BITS)).view(np.float32))


@inlined
def exp(x: Lanes) -> Lanes:
    """It stops at 80 either way, within float32's range."""
    x = minimum(maximum(x, -80.0), 80.0)
    exponent = _rint(x * (1 / math.log(2.0)))
    r = x - exponent * math.log(2.0)
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return _times_two_to(series, exponent)

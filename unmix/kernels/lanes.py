"""A value for each of several pixels, which a kernel treats as one number: a SIMD vector.

Numba vectorises only innermost loops, and keeps nothing in registers from one to the next. With lanes, a kernel is
written as if for one pixel. Arithmetic, comparisons, ``min`` and ``max`` work lane by lane, and a plain number stands
for all lanes. Lanes have the precision of the array or the number that they come from, and the two are never mixed. But
for `workspace`, the functions here exist only inside kernels.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from unmix.utils.arrays import Floats

LANES = 16
_INT32 = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, number: Any, element: Any) -> None:
        self.number, self.vector = number, ir.VectorType(element, LANES)
        super().__init__(name=f"lanes({element})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


_DOUBLES, _SINGLES = _Lanes(types.float64, ir.DoubleType()), _Lanes(types.float32, ir.FloatType())
_CONDITIONS = _Lanes(types.boolean, ir.IntType(1))


def _numbers_for(*kinds: Any) -> _Lanes:
    """The precision of the first lanes of numbers among some types, or else that of the last type."""
    found = (kind for kind in kinds if kind in (_DOUBLES, _SINGLES))
    return next(found, _SINGLES if kinds[-1] == types.float32 else _DOUBLES)


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, LANES)(None))


def _on_vectors(build: Callable[..., Any]) -> Callable[..., Any]:
    """A code generator from a function of LLVM's builder and the arguments, each as a vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = _numbers_for(*signature.args).number
        vectors = [
            value if isinstance(kind, _Lanes) else _repeat(builder, context.cast(builder, value, kind, number))
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        return build(builder, *vectors)

    return generate


def _extend(function: Any, build: Callable[..., Any], result: _Lanes | None = None) -> None:
    """Let a function of two values take lanes. By default it gives numbers."""

    def result_type(first: Any, second: Any) -> _Lanes | None:
        has_lanes = isinstance(first, _Lanes) or isinstance(second, _Lanes)
        return (result or _numbers_for(first, second)) if has_lanes else None

    type_callable(function)(lambda context: result_type)
    for kinds in ((_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes)):
        lower_builtin(function, *kinds)(_on_vectors(build))


for _function, _in_place, _instruction in (
    (operator.add, operator.iadd, ir.IRBuilder.fadd),
    (operator.sub, operator.isub, ir.IRBuilder.fsub),
    (operator.mul, operator.imul, ir.IRBuilder.fmul),
    (operator.truediv, operator.itruediv, ir.IRBuilder.fdiv),
):
    # Sums keep their order, or one lane's rounding would depend on how long the others keep a loop going.
    _extend(_function, partial(_instruction, flags=["contract"]))
    _extend(_in_place, partial(_instruction, flags=["contract"]))
_extend(operator.eq, lambda builder, a, b: builder.fcmp_ordered("==", a, b), _CONDITIONS)
_extend(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), _CONDITIONS)
_extend(operator.ge, lambda builder, a, b: builder.fcmp_ordered(">=", a, b), _CONDITIONS)
_extend(operator.and_, ir.IRBuilder.and_, _CONDITIONS)
_extend(operator.or_, ir.IRBuilder.or_, _CONDITIONS)
# Where either value is NaN, these give the second.
_extend(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_extend(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


@intrinsic  # type: ignore[untyped-decorator]
def repeated(typing_context: Any, number: Any) -> Any:
    """A number in all lanes."""
    return _numbers_for(number)(number), _on_vectors(lambda builder, vector: vector)


@intrinsic  # type: ignore[untyped-decorator]
def where(typing_context: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """As `numpy.where`."""
    return _numbers_for(chosen, otherwise)(_CONDITIONS, chosen, otherwise), _on_vectors(ir.IRBuilder.select)


def _calling(name: str) -> Callable[..., Any]:
    def build(builder: Any, vector: Any) -> Any:
        whole_name = f"llvm.{name}.v{LANES}{vector.type.element.intrinsic_name}"
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector.type, [vector.type]), whole_name
        )
        return builder.call(function, [vector])

    return _on_vectors(build)


@intrinsic  # type: ignore[untyped-decorator]
def root(typing_context: Any, lanes: Any) -> Any:
    """The square root."""
    return lanes(lanes), _calling("sqrt")


@intrinsic  # type: ignore[untyped-decorator]
def nearest_whole(typing_context: Any, lanes: Any) -> Any:
    """As `numpy.rint`."""
    return lanes(lanes), _calling("rint")


@intrinsic  # type: ignore[untyped-decorator]
def as_bits(typing_context: Any, condition: Any) -> Any:
    """A whole number with a bit for each lane in which a condition holds. The first lane has the lowest."""

    def build(builder: Any, vector: Any) -> Any:
        return builder.zext(builder.bitcast(vector, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(_CONDITIONS), _on_vectors(build)


@intrinsic  # type: ignore[untyped-decorator]
def largest(typing_context: Any, lanes: Any) -> Any:
    """The largest of all lanes, as a number."""

    def build(builder: Any, vector: Any) -> Any:
        for half in (8, 4, 2, 1):
            low, high = (_shuffle(builder, vector, vector, range(start, start + half)) for start in (0, half))
            vector = builder.select(builder.fcmp_ordered(">", low, high), low, high)
        return builder.extract_element(vector, _INT32(0))

    return lanes.number(lanes), _on_vectors(build)


def workspace(count: int, dtype: Any = np.float64) -> Floats:
    """Room for so many sets of lanes. A kernel is given it, since Numba would free an array of its own too early."""
    room = np.empty((count + 1) * LANES, dtype)
    start = -room.ctypes.data // room.itemsize % LANES  # a vector lies at a multiple of its size
    return room[start : start + count * LANES]


@intrinsic  # type: ignore[untyped-decorator]
def lanes_in(typing_context: Any, room: Any, start: Any) -> Any:
    """A `workspace` as a list of lanes, from an index on."""
    lanes = _numbers_for(room.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(room)(context, builder, arguments[0]).data
        return builder.gep(builder.bitcast(data, lanes.vector.as_pointer()), [arguments[1]])

    return types.CPointer(lanes)(room, types.intp), generate


def _locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """The address of ``values[row, first]``, how many values the row has from there on, and whether they are enough."""
    array, (row, first) = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1:3]
    width = builder.extract_value(array.shape, 1)
    address, left = builder.gep(array.data, [builder.add(builder.mul(row, width), first)]), builder.sub(width, first)
    return address, left, builder.icmp_signed(">=", left, left.type(LANES))


@intrinsic  # type: ignore[untyped-decorator]
def load(typing_context: Any, values: Any, row: Any, first: Any) -> Any:
    """``values[row, first : first + LANES]`` of a C-ordered array of floats. Lanes beyond the row repeat the first."""
    lanes, size = _numbers_for(values.dtype), values.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, left, is_whole = _locate(context, builder, signature, arguments)
        padded = cgutils.alloca_once(builder, lanes.vector)
        with builder.if_then(builder.not_(is_whole), likely=False):
            builder.store(_repeat(builder, builder.load(address)), padded)
            cgutils.raw_memcpy(builder, padded, address, left, size)
        return builder.load(builder.select(is_whole, builder.bitcast(address, padded.type), padded), align=size)

    return lanes(values, types.intp, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(typing_context: Any, values: Any, row: Any, first: Any, stored: Any) -> Any:
    """The reverse of `load`."""
    lanes, size = _numbers_for(values.dtype), values.dtype.bitwidth // 8

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, left, is_whole = _locate(context, builder, signature, arguments)
        padded = cgutils.alloca_once(builder, lanes.vector)
        builder.store(arguments[3], builder.select(is_whole, builder.bitcast(address, padded.type), padded), align=size)
        with builder.if_then(builder.not_(is_whole), likely=False):
            cgutils.raw_memcpy(builder, address, padded, left, size)

    return types.void(values, types.intp, types.intp, lanes), generate


@intrinsic  # type: ignore[untyped-decorator]
def gather(typing_context: Any, values: Any, indices: Any) -> Any:
    """The value of a C-ordered float64 array at each lane's own flat index."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(values)(context, builder, arguments[0]).data
        whole, result = builder.fptosi(arguments[1], ir.VectorType(_INT32, LANES)), _DOUBLES.vector(None)
        for lane in map(_INT32, range(LANES)):
            value = builder.load(builder.gep(data, [builder.extract_element(whole, lane)]))
            result = builder.insert_element(result, value, lane)
        return result

    return _DOUBLES(values, _DOUBLES), generate


def _shuffle(builder: Any, first: Any, second: Any, indices: range) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(indices))(list(indices)))


@intrinsic  # type: ignore[untyped-decorator]
def load_fours(typing_context: Any, values: Any, rows: Any, first: Any) -> Any:
    """``values[row, first : first + 4]`` for each of four rows, or for one row four times, in any type of number."""
    has_four = isinstance(rows, types.UniTuple)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored, converted = ir.VectorType(context.get_value_type(values.dtype), 4), ir.VectorType(ir.DoubleType(), 4)
        is_float = isinstance(values.dtype, types.Float)
        convert = builder.fpext if is_float else builder.sitofp if values.dtype.signed else builder.uitofp

        def four_of(row: Any) -> Any:
            address = _locate(context, builder, signature, [arguments[0], row, arguments[2]])[0]
            return convert(builder.load(builder.bitcast(address, stored.as_pointer()), align=1), converted)

        a, b, c, d = map(four_of, cgutils.unpack_tuple(builder, arguments[1]) if has_four else [arguments[1]] * 4)
        return _shuffle(builder, _shuffle(builder, a, b, range(8)), _shuffle(builder, c, d, range(8)), range(LANES))

    return _DOUBLES(values, rows if has_four else types.intp, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def sum_fours(typing_context: Any, lanes: Any) -> Any:
    """The sum of each four lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,) = arguments
        for size in (LANES, LANES // 2):
            even, odd = (_shuffle(builder, sums, sums, range(start, size, 2)) for start in (0, 1))
            sums = builder.fadd(even, odd, flags=["contract"])
        return cgutils.pack_array(builder, [builder.extract_element(sums, _INT32(i)) for i in range(4)])

    return types.UniTuple(types.float64, 4)(_DOUBLES), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, values: Any, index: Any) -> Any:
    """Ask for the memory at a flat index, so that it arrives during the arithmetic. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read, keep_close, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep_close, data])

    return types.void(values, types.intp), generate

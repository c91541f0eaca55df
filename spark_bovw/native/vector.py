"""A SIMD vector type for compiled functions.

A vector may be wider than a register: LLVM splits it over as many as the CPU needs, so one source
serves every instruction set, and a wide vector is a register tile. Integer arithmetic wraps.
Indices count elements from the start of a C-contiguous array and are not checked. Lane counts must
be constants.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

_INT32 = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element = element
        self.lanes = lanes
        super().__init__(name=f"Vector({element}, {lanes})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(_VectorModel)


def instruction(define: Callable[..., Any]) -> Any:
    """Declare an operation by a function from argument types to (signature, code generator)."""
    return intrinsic(prefer_literal=True)(define)


def call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    """Emit a call to one of LLVM's intrinsics."""
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def pick(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, second, mask)


def split(builder: Any, value: Any, lanes: int) -> list[Any]:
    """Emit the pieces of `value`, of `lanes` lanes each."""
    starts = range(0, value.type.count, lanes)
    return [pick(builder, value, value, range(start, start + lanes)) for start in starts]


def join(builder: Any, pieces: Sequence[Any]) -> Any:
    """Emit one vector from equal pieces, whose number is a power of two."""
    if len(pieces) == 1:
        return pieces[0]
    half = len(pieces) // 2
    low, high = join(builder, pieces[:half]), join(builder, pieces[half:])
    return pick(builder, low, high, range(2 * low.type.count))


def spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.element)
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, _INT32(0))
    return pick(builder, single, single, [0] * vector.lanes)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(start, context.get_value_type(Vector(kind.dtype, lanes)).as_pointer())


@instruction
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The `lanes` elements from `index` on."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, start, _ = values
        address = _address(context, builder, array, data, start, vector.lanes)
        return builder.load(address, align=1)

    return vector(array, types.intp, lanes), emit


@instruction
def load_rows(_: Any, array: Any, index: Any, stride: Any, rows: Any, lanes: Any) -> Any:
    """`rows` runs of `lanes` elements, `stride` apart, as one vector."""
    count = rows.literal_value
    width = lanes.literal_value

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        data, first, step = values[:3]
        starts = [builder.add(first, builder.mul(step, step.type(row))) for row in range(count)]
        addresses = [_address(context, builder, array, data, start, width) for start in starts]
        return join(builder, [builder.load(address, align=1) for address in addresses])

    return Vector(array.dtype, count * width)(array, types.intp, types.intp, rows, lanes), emit


@instruction
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector of the array's own type from `index` on."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data, start, value = values
        address = _address(context, builder, array, data, start, vector.lanes)
        builder.store(value, address, align=1)

    return types.none(array, types.intp, Vector(array.dtype, vector.lanes)), emit


@instruction
def concatenate(_: Any, pieces: Any) -> Any:
    """One vector from a tuple of equal vectors."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return join(builder, cgutils.unpack_tuple(builder, values[0]))

    return Vector(pieces.dtype.element, pieces.dtype.lanes * pieces.count)(pieces), emit


@instruction
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask for an element's cache line to be brought into the L2 cache."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        data, start = values
        element = _address(context, builder, array, data, start, 1)
        address = builder.bitcast(element, cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))

    return types.none(array, types.intp), emit


@instruction
def zeros(_: Any, array: Any, lanes: Any) -> Any:
    """Zeros of the array's element type."""
    vector = Vector(array.dtype, lanes.literal_value)
    return vector(array, lanes), lambda context, *_: context.get_value_type(vector)(None)


def _emit_conversion(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    result = context.get_value_type(target)
    if source == target.element:
        return value
    if isinstance(target.element, types.Float):
        return (builder.sitofp if source.signed else builder.uitofp)(value, result)
    if isinstance(source, types.Float):
        return builder.fptosi(value, result)
    return builder.trunc(value, result)


@instruction
def convert(_: Any, vector: Any, element: Any) -> Any:
    """Convert between integer and float32 lanes, rounding towards zero, or narrow integers."""
    target = Vector(element.instance_type, vector.lanes)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _emit_conversion(context, builder, values[0], vector.element, target)

    return target(vector, element), emit


@instruction
def to_bytes(_: Any, vector: Any) -> Any:
    """Float lanes, rounded towards zero and held to 0..255."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = builder.fptosi(values[0], ir.VectorType(_INT32, vector.lanes))
        for name, bound in (("smax", 0), ("smin", 255)):
            bounds = whole.type([bound] * vector.lanes)
            whole = call(builder, f"llvm.{name}.v{vector.lanes}i32", whole.type, whole, bounds)
        return builder.trunc(whole, ir.VectorType(ir.IntType(8), vector.lanes))

    return Vector(types.uint8, vector.lanes)(vector), emit


@instruction
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each float32 lane."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return call(builder, f"llvm.sqrt.v{vector.lanes}f32", values[0].type, values[0])

    return vector(vector), emit


def _emit_totals(builder: Any, value: Any, element: Any, runs: int) -> Any:
    while value.type.count > runs:
        count = value.type.count
        half = count // runs // 2
        sides = ([lane for lane in range(count) if lane // half % 2 == side] for side in (0, 1))
        first, second = (pick(builder, value, value, lanes) for lanes in sides)
        value = _emit_operator("add", builder, element, first, second)
    return value


@instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        summed = _emit_totals(builder, values[0], vector.element, 1)
        return builder.extract_element(summed, _INT32(0))

    return vector.element(vector), emit


@instruction
def row_totals(_: Any, vector: Any, rows: Any) -> Any:
    """The sum of each run in a vector that is laid out as by `load_rows`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _emit_totals(builder, values[0], vector.element, rows.literal_value)

    return Vector(vector.element, rows.literal_value)(vector, rows), emit


def _lanewise(emit_lanes: Callable[[Any, Any, Any, Any], Any]) -> Any:
    """An operation on two vectors, or on a vector and a scalar for every lane."""

    def define(_: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            first = spread(context, builder, values[0], left, vector)
            second = spread(context, builder, values[1], right, vector)
            return emit_lanes(builder, vector.element, first, second)

        return vector(left, right), emit

    return intrinsic(define)


def _emit_minimum(builder: Any, element: Any, first: Any, second: Any) -> Any:
    if isinstance(element, types.Float):
        compare = builder.fcmp_ordered
    else:
        compare = builder.icmp_signed if element.signed else builder.icmp_unsigned
    return builder.select(compare("<", first, second), first, second)


minimum = _lanewise(_emit_minimum)


@instruction
def where_less(_: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """Each lane of `chosen` where that of the floats `left` is under that of `right`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return chosen(left, right, chosen, otherwise), emit


@instruction
def least(_: Any, vector: Any) -> Any:
    """The least of all lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (value,) = values
        while value.type.count > 1:
            halves = split(builder, value, value.type.count // 2)
            value = _emit_minimum(builder, vector.element, *halves)
        return builder.extract_element(value, _INT32(0))

    return vector.element(vector), emit


@instruction
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set, in an integer that is not 0."""
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


def _emit_operator(name: str, builder: Any, element: Any, first: Any, second: Any) -> Any:
    if isinstance(element, types.Float):
        return getattr(builder, "f" + name)(first, second, flags=["contract"])
    return getattr(builder, name)(first, second)


def _define_operator(symbols: Sequence[Any], name: str) -> None:
    operation = _lanewise(partial(_emit_operator, name))

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: operation(left, right)
        return None

    for symbol in symbols:
        overload(symbol)(choose)


_define_operator((operator.add, operator.iadd), "add")
_define_operator((operator.sub,), "sub")
_define_operator((operator.mul,), "mul")
_define_operator((operator.truediv,), "div")
_define_operator((operator.and_,), "and_")

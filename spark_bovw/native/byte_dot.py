"""Dot products of 7-bit values, several to a 32-bit lane.

VNNI and Arm's udot take four bytes, and sum into whole lanes. SSSE3 and its wider forms sum into
each lane's two 16-bit halves, which is exact while the whole product stays under 65,536. So does
any other CPU, whose lanes hold two values of 16 bits.
"""

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types

from spark_bovw.native.compiler import HAS_SSSE3, HAS_UDOT, HAS_VNNI, REGISTER_BYTES
from spark_bovw.native.vector import call, instruction, join, split

OPERAND = np.uint8 if HAS_SSSE3 or HAS_UDOT else np.uint16
_BYTES = ir.VectorType(ir.IntType(8), REGISTER_BYTES)
_HALVES = ir.VectorType(ir.IntType(16), REGISTER_BYTES // 2)
_LANES = ir.VectorType(ir.IntType(32), REGISTER_BYTES // 4)
# LLVM 22 declares VNNI's operands as bytes; earlier versions declare them as 32-bit lanes.
_VNNI_OPERAND = _BYTES if llvmlite.binding.llvm_version_info >= (22,) else _LANES
_PAIR_PRODUCTS = {
    16: "llvm.x86.ssse3.pmadd.ub.sw.128",
    32: "llvm.x86.avx2.pmadd.ub.sw",
    64: "llvm.x86.avx512.pmaddubs.w.512",
}[REGISTER_BYTES]


def _emit_register(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    if HAS_VNNI:
        operands = (builder.bitcast(value, _VNNI_OPERAND) for value in (left, right))
        return call(builder, "llvm.x86.avx512.vpdpbusd.512", _LANES, sums, *operands)
    operands = (builder.bitcast(value, _BYTES) for value in (left, right))
    if HAS_UDOT:
        return call(builder, "llvm.aarch64.neon.udot.v4i32.v16i8", _LANES, sums, *operands)
    if HAS_SSSE3:
        products = call(builder, _PAIR_PRODUCTS, _HALVES, *operands)
    else:
        products = builder.mul(builder.bitcast(left, _HALVES), builder.bitcast(right, _HALVES))
    return builder.bitcast(builder.add(builder.bitcast(sums, _HALVES), products), _LANES)


@instruction
def add_products(_: Any, sums: Any, left: Any, right: Any) -> Any:
    """Add to each lane of `sums` the product of that lane of `left` with the scalar `right`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        spread = _LANES(ir.Undefined)
        for lane in range(_LANES.count):
            spread = builder.insert_element(spread, values[2], _LANES.element(lane))
        registers = zip(*(split(builder, value, _LANES.count) for value in values[:2]), strict=True)
        return join(builder, [_emit_register(builder, a, b, spread) for a, b in registers])

    return sums(sums, left, types.int32), emit


@instruction
def finish_products(_: Any, sums: Any) -> Any:
    """The dot products that `add_products` has gathered."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (value,) = values
        if HAS_VNNI or HAS_UDOT:
            return value
        low = builder.and_(value, value.type([0xFFFF] * sums.lanes))
        return builder.add(low, builder.lshr(value, value.type([16] * sums.lanes)))

    return sums(sums), emit

"""Many rows times one small matrix, a strip at a time, inside a compiled loop.

BLAS would need each strip's rows made whole in memory first, and would then copy them again.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from spark_bovw.common.types import Array, Integers
from spark_bovw.native import vector
from spark_bovw.native.compiler import TILE_LANES, aligned_zeros, compiled
from spark_bovw.native.vector import instruction, pick, spread

STRIP = 48  # rows
LARGEST_HALF = np.float32(2**15 - 1)


def as_pairs(rows: Array) -> Integers:
    """Rounded to 16 bits, two values to each int32."""
    halves = np.zeros((len(rows), rows.shape[1] + rows.shape[1] % 2), np.int16)
    halves[:, : rows.shape[1]] = np.rint(rows)
    return halves.view(np.int32)


@compiled
def widened(matrix: Array) -> Array:
    """With zeros up to whole tiles of columns."""
    rows, columns = matrix.shape
    wide = aligned_zeros(rows, columns + -columns % TILE_LANES, matrix)
    for row in range(rows):
        for column in range(columns):
            wide[row, column] = matrix[row, column]
    return wide


@instruction
def _add_product(_: Any, sums: Any, left: Any, right: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        factors = values[1], spread(context, builder, values[2], right, left)
        if isinstance(left.element, types.Float):
            product = builder.fmul(*factors, flags=["contract"])
            return builder.fadd(values[0], product, flags=["contract"])
        halves, wide = (ir.VectorType(ir.IntType(bits), 2 * left.lanes) for bits in (16, 32))
        product = builder.mul(*(builder.sext(builder.bitcast(f, halves), wide) for f in factors))
        pairs = (pick(builder, product, product, range(n, wide.count, 2)) for n in (0, 1))
        return builder.add(values[0], builder.add(*pairs))

    return sums(sums, left, right), emit


@compiled
def multiply(strip: Array, matrix: Array, out: Array) -> None:
    """The first columns of a strip, whose rows come in sixes, times a `widened` matrix.

    All hold float32, or all int32. Each int32 of the factors is then two 16-bit values.
    """
    depth, width = matrix.shape
    for column in range(0, width, TILE_LANES):
        for row in range(0, len(strip), 6):
            six = strip[row : row + 6]
            a = b = c = d = e = f = vector.zeros(matrix, TILE_LANES)
            for k in range(depth):
                values = vector.load(matrix, k * width + column, TILE_LANES)
                a, b = _add_product(a, values, six[0, k]), _add_product(b, values, six[1, k])
                c, d = _add_product(c, values, six[2, k]), _add_product(d, values, six[3, k])
                e, f = _add_product(e, values, six[4, k]), _add_product(f, values, six[5, k])
            for number, sums in enumerate((a, b, c, d, e, f)):
                vector.store(out, (row + number) * width + column, sums)

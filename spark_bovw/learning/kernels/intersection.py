"""The histogram intersection kernel, the sum over bins of min(x, y).

Short histograms are compared in 16-bit fixed point: twice the lanes of float32, and as a
histogram sums to 1 no lane can overflow. Long ones would lose too much to rounding and stay in
float32. One loop serves both. It holds a tile of pairs in registers, so that each load feeds
several minima, and it works through a panel of columns that fits in the L2 cache.
"""

from typing import Literal

import numpy as np

from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.packing import Packed, unpack
from spark_bovw.native import vector
from spark_bovw.native.compiler import HAS_AVX512, REGISTER_BYTES, compiled, inlined
from spark_bovw.native.memory import aligned_zeros

_ONE = 60_000  # in fixed point; the rest of the 16 bits is room for rounding
_LONGEST_NARROW = 16_384
_LANES = REGISTER_BYTES // 2
_ROWS, _COLUMNS = (4 if HAS_AVX512 else 2), 4
_TILE_LANES = _ROWS * _LANES
_PANEL_BYTES = 256 * 1024


class Intersection(AdditiveKernel):
    """The sum of min(x, y)."""

    kind: Literal["intersection"] = "intersection"

    def term(self, x: Floats, y: Floats) -> Floats:
        least: Floats = np.minimum(x, y)
        return least

    def prepare(self, encodings: Packed) -> Array:
        count, length = encodings.shape
        narrow = length <= _LONGEST_NARROW
        prepared = aligned_zeros(
            count, length + -length % _LANES, np.empty(0, "H" if narrow else "f")
        )
        for start in range(0, count, 32):  # A few rows at a time need no large temporary.
            values = unpack(encodings[start : start + 32])
            prepared[start : start + 32, :length] = np.rint(values * _ONE) if narrow else values
        return prepared

    def block(self, rows: Array, columns: Array) -> Floats:
        out = np.empty((len(rows), len(columns)), np.float32)
        _intersect(rows, columns, out)
        return out / np.float32(_ONE) if rows.dtype == np.uint16 else out


@inlined
def _tile(
    rows: Array, row: int, row_step: int, columns: Array, column: int, step: int, out: Array
) -> None:
    length = rows.shape[1]
    a = b = c = d = vector.zeros(rows, _TILE_LANES)
    for at in range(0, length, _LANES):
        left = vector.load_rows(rows, row * length + at, row_step * length, _ROWS, _LANES)
        first, stride = column * length + at, step * length
        a += vector.minimum(left, vector.load_rows(columns, first, 0, _ROWS, _LANES))
        b += vector.minimum(left, vector.load_rows(columns, first + stride, 0, _ROWS, _LANES))
        c += vector.minimum(left, vector.load_rows(columns, first + 2 * stride, 0, _ROWS, _LANES))
        d += vector.minimum(left, vector.load_rows(columns, first + 3 * stride, 0, _ROWS, _LANES))
    vector.store(out, 0, vector.row_totals(a, _ROWS))
    vector.store(out, _ROWS, vector.row_totals(b, _ROWS))
    vector.store(out, 2 * _ROWS, vector.row_totals(c, _ROWS))
    vector.store(out, 3 * _ROWS, vector.row_totals(d, _ROWS))


@compiled
def _intersect(rows: Array, columns: Array, out: Floats) -> None:
    # A last tile that would overhang is moved back. With too few rows for one, a row is repeated.
    row_step, step = int(len(rows) >= _ROWS), int(len(columns) >= _COLUMNS)
    height, width = 1 + row_step * (_ROWS - 1), 1 + step * (_COLUMNS - 1)
    panel = width * max(1, _PANEL_BYTES // (width * columns.strides[0]))
    tile = np.empty((_COLUMNS, _ROWS), np.float32)
    for start in range(0, len(columns), panel):
        for next_row in range(0, len(rows), height):
            row = min(next_row, len(rows) - height)
            for next_column in range(start, min(start + panel, len(columns)), width):
                column = min(next_column, len(columns) - width)
                _tile(rows, row, row_step, columns, column, step, tile)
                for i in range(height):
                    for j in range(width):
                        out[row + i, column + j] = tile[j, i]

"""The histogram intersection kernel, the sum over bins of min(x, y).

Short histograms are compared in 16-bit fixed point: twice the lanes of float32, and as a
histogram sums to 1 no sum can overflow. Long ones would lose too much to rounding and stay in
float32. One loop serves both. It holds a tile of pairs in registers, so that each load feeds
several minima. It takes a slice of the bins at a time, so that the tile's rows stay in the L1
cache, and a panel of columns in the L2.
"""

from typing import Any, Literal

import numpy as np

from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.packing import Packed, unpack
from spark_bovw.native import vector
from spark_bovw.native.compiler import HAS_AVX512, REGISTER_BYTES, aligned_zeros, compiled, inlined

_ONE = 60_000  # in fixed point; the rest of the 16 bits is room for rounding
_LONGEST_NARROW = 16_384
_LANES = REGISTER_BYTES // 2
_ROWS = 4 if HAS_AVX512 else 2
_COLUMNS = 4
_TILE_LANES = _ROWS * _LANES
_PAIRS = _ROWS * _COLUMNS
_SLICE_BYTES = 64 * REGISTER_BYTES
_PANEL = 128


class Intersection(AdditiveKernel):
    """The sum of min(x, y)."""

    kind: Literal["intersection"] = "intersection"

    def term(self, x: Floats, y: Floats) -> Floats:
        least: Floats = np.minimum(x, y)
        return least

    def prepare(self, encodings: Packed) -> Array:
        count, length = encodings.shape
        narrow = length <= _LONGEST_NARROW
        like = np.empty(0, np.uint16 if narrow else np.float32)
        prepared = aligned_zeros(count, length + -length % _LANES, like)
        for start in range(0, count, 32):  # A few rows at a time need no large temporary.
            values = unpack(encodings[start : start + 32])
            prepared[start : start + 32, :length] = np.rint(values * _ONE) if narrow else values
        return prepared

    def block(self, rows: Array, columns: Array) -> Floats:
        out = np.zeros((len(rows), len(columns)), np.float32)
        _intersect(rows, columns, out)
        out /= np.float32(_ONE if rows.dtype == np.uint16 else 1)
        return out


@inlined
def _tile(
    rows: Array, top: int, down: int, columns: Array, left: int, across: int, count: int
) -> Any:
    """Return the sums of minima over `count` bins, for one tile of rows and columns.

    Rows start at the offset `top` and are `down` apart; columns start at `left`, `across` apart.
    """
    a = b = c = d = vector.zeros(rows, _TILE_LANES)
    for at in range(0, count, _LANES):
        some, first = vector.load_rows(rows, top + at, down, _ROWS, _LANES), left + at
        a += vector.minimum(some, vector.load_rows(columns, first, 0, _ROWS, _LANES))
        b += vector.minimum(some, vector.load_rows(columns, first + across, 0, _ROWS, _LANES))
        c += vector.minimum(some, vector.load_rows(columns, first + 2 * across, 0, _ROWS, _LANES))
        d += vector.minimum(some, vector.load_rows(columns, first + 3 * across, 0, _ROWS, _LANES))
    return vector.convert(vector.row_totals(vector.concatenate((a, b, c, d)), _PAIRS), np.float32)


@compiled
def _intersect(rows: Array, columns: Array, out: Floats) -> None:
    # A last tile that would overhang is moved back. With too few rows for one, a row is repeated.
    length, depth = rows.shape[1], _SLICE_BYTES // rows.itemsize
    height, down = (_ROWS, length) if len(rows) >= _ROWS else (1, 0)
    width, across = (_COLUMNS, length) if len(columns) >= _COLUMNS else (1, 0)
    tile = np.empty((_COLUMNS, _ROWS), np.float32)
    for start in range(0, len(columns), _PANEL):
        for at in range(0, length, depth):
            count = min(depth, length - at)
            for next_row in range(0, len(rows), height):
                row = min(next_row, len(rows) - height)
                for next_column in range(start, min(start + _PANEL, len(columns)), width):
                    column = min(next_column, len(columns) - width)
                    top, left = row * length + at, column * length + at
                    vector.store(tile, 0, _tile(rows, top, down, columns, left, across, count))
                    for i in range(next_row - row, height):
                        for j in range(next_column - column, width):
                            out[np.uint64(row + i), np.uint64(column + j)] += tile[j, i]

"""Spatial pyramids of any grids.

The edges of all grids cut the image into tiles. An encoder pools each descriptor once, into its
tile, and every cell is then a sum or a maximum of whole tiles.
"""

from fractions import Fraction
from functools import cache
from math import lcm
from typing import Literal

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.native.compiler import compiled

LevelWeights = Literal["lazebnik", "equal", "per_cell"]


class Pyramid:
    """Grids such as "3x1", three rows by one column. Cells go by level, in reading order."""

    def __init__(self, grids: tuple[str, ...]) -> None:
        shapes = [tuple(map(int, grid.split("x"))) for grid in grids]
        self._row_of, down = _cut(tuple(rows for rows, _ in shapes))
        self._column_of, across = _cut(tuple(columns for _, columns in shapes))
        self._columns = across.shape[1]
        self.tiles = down.shape[1] * self._columns
        self.levels = np.repeat(
            np.arange(len(shapes)), [rows * columns for rows, columns in shapes]
        )
        self.members = np.vstack(
            [
                (rows[:, None] * shape[1] + columns).ravel() == np.arange(np.prod(shape))[:, None]
                for shape, rows, columns in zip(shapes, down, across, strict=True)
            ]
        )
        """(cells, tiles): whether the cell holds the tile."""

    def locate(self, frames: Floats) -> Integers:
        """The tile of each patch's centre. Centres in the padding go to the nearest tile."""
        x, y = np.ascontiguousarray(frames[:, 0]), np.ascontiguousarray(frames[:, 1])
        return _locate(x, y, self._row_of, self._column_of, self._columns)

    def sum(self, tiles: Array) -> Floats:
        cells: Floats = self.members.astype(np.float32) @ tiles.reshape(self.tiles, -1)
        return cells.reshape(-1, *tiles.shape[1:])

    def max(self, tiles: Floats) -> Floats:
        return np.stack([tiles[members].max(axis=0) for members in self.members])

    def cell_weights(self, scheme: LevelWeights) -> Floats:
        weights = np.ones(len(self.levels))
        if scheme == "lazebnik":  # 1/4, 1/4, 1/2 for three levels
            weights = 2.0 ** (np.maximum(self.levels, 1) - self.levels[-1] - 1)
        if scheme == "per_cell":  # 1, 1/4, 1/16
            weights = 1 / np.bincount(self.levels)[self.levels]
        return weights.astype(np.float32)[:, None]


@cache
def pyramid_of(grids: tuple[str, ...]) -> Pyramid:
    return Pyramid(grids)


def _cut(divisions: tuple[int, ...]) -> tuple[Integers, Integers]:
    """Cut one axis into strips, at the cell edges of all grids.

    Return the strip that holds each of the axis's equal slices, and each grid's cell by strip.
    """
    starts = sorted({Fraction(cell, count) for count in divisions for cell in range(count)})
    slices = lcm(*divisions)
    strips = np.searchsorted([int(s * slices) for s in starts], np.arange(slices), "right") - 1
    return strips, np.array([[int(start * count) for start in starts] for count in divisions])


@compiled
def _locate(x: Floats, y: Floats, row_of: Integers, column_of: Integers, columns: int) -> Integers:
    tiles = np.empty(len(x), np.int32)
    for index in range(len(x)):
        row = min(max(int(y[index] * len(row_of)), 0), len(row_of) - 1)
        column = min(max(int(x[index] * len(column_of)), 0), len(column_of) - 1)
        tiles[index] = row_of[row] * columns + column_of[column]
    return tiles

"""A scene's tiles as a grid of cells that do not overlap, for a picture of their classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Integers
from spark_bovw.predict.maps.sources import LabelledSource
from spark_bovw.vision.decode import Size


@dataclass(frozen=True)
class Axis:
    """Columns or rows of tiles. Where two overlap, each has the half that is nearer to it."""

    starts: Integers
    ends: Integers
    length: int

    @classmethod
    def of(cls, spans: Integers, length: int) -> "tuple[Axis, Integers]":
        """Return the axis for (tiles, 2) spans of pixels, and each tile's number along it."""
        distinct, numbers = np.unique(spans, axis=0, return_inverse=True)
        starts, ends = distinct.T.copy()
        middles = (ends[:-1] + starts[1:]) // 2
        ends[:-1] = np.minimum(ends[:-1], middles)
        starts[1:] = np.maximum(starts[1:], middles)
        return cls(starts, ends, length), numbers.ravel()

    @property
    def step(self) -> int:
        """The largest pixel in which every border can be drawn exactly."""
        return int(np.gcd.reduce([*self.starts, *self.ends, self.length]))

    def numbers_at(self, pixels: Array) -> Integers:
        """The column or row at each of these pixels, or -1."""
        numbers = np.searchsorted(self.starts, pixels, "right") - 1
        return np.where(pixels < self.ends[numbers], numbers, -1)


@dataclass(frozen=True)
class Cells:
    columns: Axis
    rows: Axis
    classes: Array
    """(rows + 1, columns + 1): each cell's class, counted from 1. It is 0 where there is none."""

    @classmethod
    def of(cls, scene: LabelledSource, size: Size, classes: Sequence[str]) -> "Cells":
        boxes = np.array([part.place.box for part in scene.parts])
        columns, across = Axis.of(boxes[:, ::2], size[0])
        rows, down = Axis.of(boxes[:, 1::2], size[1])
        numbers = {name: number for number, name in enumerate(classes, 1)}
        shape = len(rows.starts) + 1, len(columns.starts) + 1
        grid = np.zeros(shape, np.min_scalar_type(len(classes)))
        grid[down, across] = [numbers[part.label] for part in scene.parts]
        return cls(columns, rows, grid)

    def at(self, xs: Array, ys: Array) -> Array:
        """(ys, xs): the class at each of these pixels of the scene."""
        return self.classes[self.rows.numbers_at(ys)][:, self.columns.numbers_at(xs)]

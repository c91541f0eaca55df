"""Some images' explicit features, as a matrix that is multiplied many times but never written out.

Both products take and give a column for each class, padded to a multiple of `LANES`.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.classifiers.classifier import batch_rows
from spark_bovw.learning.classifiers.feature_map import RANK, FeatureMap
from spark_bovw.learning.packing import Packed
from spark_bovw.native import vector
from spark_bovw.native.compiler import compiled

LANES = 16
MOST_ROWS = 1 << 16
_CACHED_VALUES = 1 << 17


class FeatureMatrix(Protocol):
    def add_margins(self, planes: Floats, margins: Floats) -> None:
        """margins += features @ planes"""

    def add_gradient(self, pulls: Floats, gradient: Floats) -> None:
        """gradient += features.T @ pulls"""


def feature_matrix(feature_map: FeatureMap, encodings: Packed) -> FeatureMatrix:
    """There may be at most `MOST_ROWS` encodings."""
    table = feature_map.table
    if table is None or feature_map.root_scales is None:
        return _Dense(feature_map, encodings)
    knots = np.empty(encodings.shape, np.uint8)
    step = max(1, _CACHED_VALUES // encodings.shape[1])
    for start in range(0, len(knots), step):
        knots[start : start + step] = feature_map.knots(encodings[start : start + step])
    least_knot = 0 if table[0].any() else 1  # With the usual kernels, an empty bin has no features.
    return _Sparse(table, feature_map.root_scales, *_by_bin(knots, least_knot))


@dataclass(frozen=True)
class _Dense:
    feature_map: FeatureMap
    encodings: Packed

    def add_margins(self, planes: Floats, margins: Floats) -> None:
        for rows in self._batches():
            margins[rows] += self.feature_map(self.encodings[rows]) @ planes

    def add_gradient(self, pulls: Floats, gradient: Floats) -> None:
        for rows in self._batches():
            gradient += self.feature_map(self.encodings[rows]).T @ pulls[rows]

    def _batches(self) -> list[slice]:
        count, length = self.encodings.shape
        step = batch_rows(length)
        return [slice(start, start + step) for start in range(0, count, step)]


@dataclass(frozen=True)
class _Sparse:
    """The filled bins of histograms, bin by bin, in three bytes each.

    In that order a bin's weights stay in registers while its images go by, and the images' margins
    fit in the cache. Image by image, every value would fetch its weights from far away.
    """

    table: Floats
    root_scales: Floats
    starts: Integers
    """Where each bin's entries start in `rows` and `knots`, and last where they all end."""
    rows: Array
    knots: Array

    def add_margins(self, planes: Floats, margins: Floats) -> None:
        entries = self.starts, self.rows, self.knots
        _add_margins(self.table, self.root_scales, *entries, planes, margins)

    def add_gradient(self, pulls: Floats, gradient: Floats) -> None:
        entries = self.starts, self.rows, self.knots
        _add_gradient(self.table, self.root_scales, *entries, pulls, gradient)


@compiled
def _by_bin(dense: Array, least_knot: int) -> tuple[Integers, Array, Array]:
    count, length = dense.shape
    sizes = np.zeros(length, np.int32)
    for row in range(count):
        for column in range(length):
            sizes[column] += dense[row, column] >= least_knot
    starts = np.zeros(length + 1, np.int64)
    starts[1:] = np.cumsum(sizes)
    rows = np.empty(starts[-1], np.uint16)
    knots = np.empty(starts[-1], np.uint8)
    places = starts.copy()
    for row in range(count):
        for column in range(length):
            if dense[row, column] >= least_knot:
                rows[places[column]] = row
                knots[places[column]] = dense[row, column]
                places[column] += 1
    return starts, rows, knots


@compiled
def _add_margins(
    table: Floats,
    root_scales: Floats,
    starts: Integers,
    rows: Array,
    knots: Array,
    planes: Floats,
    margins: Floats,
) -> None:
    width = planes.shape[1]
    for lane in range(0, width, LANES):
        for column in range(len(root_scales)):
            at = RANK * column * width + lane
            first = vector.load(planes, at, LANES) * root_scales[column]
            second = vector.load(planes, at + width, LANES) * root_scales[column]
            third = vector.load(planes, at + 2 * width, LANES) * root_scales[column]
            fourth = vector.load(planes, at + 3 * width, LANES) * root_scales[column]
            for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                knot = knots[entry]
                place = np.int64(rows[entry]) * width + lane
                total = vector.load(margins, place, LANES)
                total += first * table[knot, 0]
                total += second * table[knot, 1]
                total += third * table[knot, 2]
                total += fourth * table[knot, 3]
                vector.store(margins, place, total)


@compiled
def _add_gradient(
    table: Floats,
    root_scales: Floats,
    starts: Integers,
    rows: Array,
    knots: Array,
    pulls: Floats,
    gradient: Floats,
) -> None:
    width = pulls.shape[1]
    for lane in range(0, width, LANES):
        for column in range(len(root_scales)):
            first = second = third = fourth = vector.zeros(pulls, LANES)
            for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
                knot = knots[entry]
                pull = vector.load(pulls, np.int64(rows[entry]) * width + lane, LANES)
                first += pull * table[knot, 0]
                second += pull * table[knot, 1]
                third += pull * table[knot, 2]
                fourth += pull * table[knot, 3]
            at = RANK * column * width + lane
            for total in (first, second, third, fourth):
                earlier = vector.load(gradient, at, LANES)
                vector.store(gradient, at, earlier + total * root_scales[column])
                at += width

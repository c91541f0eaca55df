"""Explicit features whose dot product is, or is close to, an additive kernel.

For the linear and Hellinger kernels they are exact. The others are homogeneous, so once each bin
is divided by its typical value, one table serves all bins: the leading eigenfunctions of the
kernel's term, under the distribution of values in a sample. A linear classifier on those features
is a sum of one-dimensional functions, like the kernel's own.
"""

from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.kernels.products import DotKernel
from spark_bovw.learning.packing import Packed, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.native import vector
from spark_bovw.native.compiler import compiled

RANK = 4  # features for each bin, which one SIMD store writes
_KNOTS = 256
_PER_UNIT = 64.0  # Knots are even in sqrt(value), up to 16 times the typical value.


@dataclass(frozen=True)
class FeatureMap:
    kernel: AdditiveKernel
    root_scales: Floats | None = None
    """The square root of each bin's typical value."""
    table: Floats | None = None
    """(knots, RANK)."""

    def __call__(self, encodings: Packed) -> Floats:
        """(images, length * rank), with each bin's features together."""
        if self.table is None or self.root_scales is None:
            return self.kernel.prepare(encodings)
        return _look_up(self.knots(encodings), self.root_scales, self.table)

    def knots(self, encodings: Packed) -> np.ndarray:
        """The row of `table` for each value."""
        assert self.root_scales is not None
        return _knots(unpack(encodings), self.root_scales)


def feature_count(recipe: Recipe) -> int:
    """Return the number of features of one image, over all channels."""
    kernels = recipe.kernels_by_channel
    return sum(
        length if isinstance(kernels[name], DotKernel) else RANK * length
        for name, length in recipe.lengths.items()
    )


def fit_feature_map(kernel: AdditiveKernel, sample: Packed) -> FeatureMap:
    if isinstance(kernel, DotKernel):
        return FeatureMap(kernel)
    values = unpack(sample)
    # A mean weighted by the values ignores zeros. One pseudo-observation covers unseen bins.
    mass = values.sum(axis=0)
    squares = np.einsum("ij,ij->j", values, values)
    typical = max(squares.sum(), 1e-12) / max(mass.sum(), 1e-6)
    root_scales = np.sqrt((squares + typical**2) / (mass + typical)).astype(np.float32)
    density = np.zeros(_KNOTS)
    for knots in _knots(values, root_scales):
        density += np.bincount(knots, root_scales**2, _KNOTS)
    root_density = np.sqrt(density / density.sum() + 1e-6)
    places = (np.arange(_KNOTS) / _PER_UNIT) ** 2
    gram = kernel.term(*np.meshgrid(places, places))
    strengths, shapes = np.linalg.eigh(root_density[:, None] * gram * root_density)
    table = gram @ (root_density[:, None] * shapes[:, -RANK:]) / np.sqrt(strengths[-RANK:])
    return FeatureMap(kernel, root_scales, np.ascontiguousarray(table * np.sign(table[-1]), "f"))


@compiled
def _knots(values: Floats, root_scales: Floats) -> np.ndarray:
    knots = np.empty(values.shape, np.uint8)
    factors = np.float32(_PER_UNIT) / root_scales
    for row in range(len(values)):
        for column in range(len(factors)):
            place = np.sqrt(values[row, column]) * factors[column] + np.float32(0.5)
            knots[row, column] = np.int32(min(place, np.float32(_KNOTS - 1)))
    return knots


@compiled
def _look_up(knots: np.ndarray, root_scales: Floats, table: Floats) -> Floats:
    count, length = knots.shape
    features = np.empty((count, length * RANK), np.float32)
    for row in range(count):
        for column in range(length):
            shape = vector.load(table, RANK * np.int64(knots[row, column]), RANK)
            vector.store(features, RANK * (row * length + column), shape * root_scales[column])
    return features

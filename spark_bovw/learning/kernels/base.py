"""What every kernel takes and gives.

Encodings are normalised for their kernel so that an image's similarity to itself is 1. That is
the common scale on which channels are fused.
"""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np

from spark_bovw.common.options import Options
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.packing import Packed, unpack


class Kernel(Options):
    """A similarity between encodings."""

    norm: ClassVar[int] = 1
    """1 if encodings must be non-negative with unit L1 norm; 2 if they must have unit L2 norm."""

    def prepare(self, encodings: Packed) -> Array:
        """The rows in the form that `block` takes."""
        return unpack(encodings)

    @abstractmethod
    def block(self, rows: Array, columns: Array) -> Floats:
        """(rows, columns) float32 similarities between prepared encodings."""

    def pairs(self, rows: Array, columns: Array, left: Integers, right: Integers) -> Floats:
        """The similarities of `rows[left]` to `columns[right]`, where `left` is sorted."""
        values = np.empty(len(left), np.float32)
        distinct, starts, counts = np.unique(left, return_index=True, return_counts=True)
        for row, start, count in zip(distinct, starts, counts, strict=True):
            run = slice(start, start + count)
            values[run] = self.block(rows[row : row + 1], columns[right[run]])[0]
        return values


class AdditiveKernel(Kernel):
    """A sum of `term` over the bins. Except in a dot product, term(c x, c y) = c term(x, y)."""

    @abstractmethod
    def term(self, x: Floats, y: Floats) -> Floats: ...


def fuse(
    matrices: Iterable[tuple[str, Floats]], weights: Mapping[str, float], shape: tuple[int, ...]
) -> Floats:
    """Return the weighted sum in float64. It takes the matrices in turn, so they may be lazy."""
    fused = np.zeros(shape)
    for name, matrix in matrices:
        fused += np.multiply(matrix, weights[name], dtype=float)
    return fused

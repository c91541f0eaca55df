"""Kernels that come down to one matrix product."""

from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.kernels.base import AdditiveKernel, Kernel
from spark_bovw.learning.packing import Packed, unpack


class DotKernel(AdditiveKernel):
    """The dot product of prepared encodings, so a classifier needs no support vectors."""

    def block(self, rows: Array, columns: Array) -> Floats:
        products: Floats = rows @ columns.T
        return products


class Linear(DotKernel):
    """The sum of x y."""

    kind: Literal["linear"] = "linear"
    norm = 2

    def term(self, x: Floats, y: Floats) -> Floats:
        return x * y


class Hellinger(DotKernel):
    """The sum of sqrt(x y)."""

    kind: Literal["hellinger"] = "hellinger"

    def term(self, x: Floats, y: Floats) -> Floats:
        roots: Floats = np.sqrt(x * y)
        return roots

    def prepare(self, encodings: Packed) -> Array:
        roots: Floats = np.sqrt(unpack(encodings))
        return roots


class Rbf(Kernel):
    """exp(-gamma * squared distance), between encodings of unit length."""

    kind: Literal["rbf"] = "rbf"
    gamma: float = Field(1.0, gt=0)
    """Larger values make the kernel more local."""
    norm = 2

    def block(self, rows: Array, columns: Array) -> Floats:
        left, right = (np.einsum("ij,ij->i", side, side) for side in (rows, columns))
        distances = np.maximum(left[:, None] + right - 2 * (rows @ columns.T), 0)
        values: Floats = np.exp(-self.gamma * distances)
        return values

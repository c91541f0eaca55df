"""The additive chi-squared kernel."""

from typing import Any, Literal

import numpy as np

from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.native.compiler import compiled

_PANEL = 8  # columns that stay in the cache while all rows pass


class ChiSquared(AdditiveKernel):
    """The sum of 2 x y / (x + y)."""

    kind: Literal["chi_squared"] = "chi_squared"

    def term(self, x: Floats, y: Floats) -> Floats:
        return np.asarray(_harmonic_mean(x, y))

    def block(self, rows: Array, columns: Array) -> Floats:
        return _block(rows, columns)


@compiled
def _harmonic_mean(x: Any, y: Any) -> Any:
    """Return the harmonic mean of two numbers, or of two arrays elementwise."""
    return np.float32(2) * x * y / np.maximum(x + y, np.float32(1e-30))


@compiled
def _block(rows: Floats, columns: Floats) -> Floats:
    out = np.empty((len(rows), len(columns)), np.float32)
    for start in range(0, len(columns), _PANEL):
        for row in range(len(rows)):
            for column in range(start, min(start + _PANEL, len(columns))):
                x, y, total = rows[row], columns[column], np.float32(0)
                for axis in range(len(x)):
                    total += _harmonic_mean(x[axis], y[axis])
                out[row, column] = total
    return out

"""Statistics that executors return and the driver adds up."""

from collections.abc import Hashable

import numpy as np

from spark_bovw.common.types import Array

Sums = dict[Hashable, Array]

_GRID = 2.0**20


def on_grid(sums: Sums) -> Sums:
    """Round to multiples of 2^-20 in float64.

    Adding such numbers is exact up to 2^33, so a total does not depend on how the work was
    partitioned or on which task finished first.
    """
    return {
        key: np.rint(np.multiply(v, _GRID, dtype=np.float64)) / _GRID for key, v in sums.items()
    }


def add(left: Sums, right: Sums) -> Sums:
    return left | {key: left[key] + value if key in left else value for key, value in right.items()}

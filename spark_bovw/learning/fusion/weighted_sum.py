"""The fused kernel: the weighted sum of the channels' kernels."""

from collections.abc import Iterable, Mapping

import numpy as np

from spark_bovw.common.types import Floats


def fuse(
    matrices: Iterable[tuple[str, Floats]], weights: Mapping[str, float], shape: tuple[int, ...]
) -> Floats:
    """In float64. The channels' matrices are taken one at a time, so they may be made lazily."""
    fused = np.zeros(shape)
    for name, matrix in matrices:
        fused += np.multiply(matrix, weights[name], dtype=float)
    return fused

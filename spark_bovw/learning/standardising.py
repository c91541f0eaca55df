"""Giving each value of an encoding the same mean and deviation over an archive's images."""

import numpy as np

from spark_bovw.common.types import Floats

_LEAST_VARIANCE = 0.01  # as a share of the mean variance, so that rounding is never magnified


def moments_of(encoding: Floats) -> Floats:
    """(3, length): ones, the values and their squares, which are to be summed over the images.

    The values are scaled to about 1, since sums over partitions are rounded to a fixed grid.
    """
    values = encoding.astype(float) * len(encoding) ** 0.5
    return np.array([np.ones_like(values), values, values**2])


def standardisation(moments: Floats) -> Floats:
    """(2, length): what to subtract from each value, and what to multiply it by then."""
    count, sums, squares = moments
    # With the exact mean, a single image would be left with no encoding at all.
    centre = sums / (count + 1 / count)
    variances = np.maximum((squares - 2 * centre * sums) / count + centre**2, 0)
    deviations = np.sqrt(variances + _LEAST_VARIANCE * variances.mean() + 1e-12)
    return np.array([centre / len(centre) ** 0.5, 1 / deviations], np.float32)

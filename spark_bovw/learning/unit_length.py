"""Rows as directions."""

import numpy as np

from spark_bovw.common.types import Floats


def at_unit_length(vectors: Floats) -> Floats:
    """A vector of zeros, which has no direction, is given the first."""
    vectors = vectors.copy()
    vectors[np.linalg.norm(vectors, axis=1) < 1e-12, 0] = 1
    units: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units

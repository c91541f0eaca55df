"""Vectors at unit length, and at rest: two bytes a value, as bfloat16.

That is the upper half of a float32. It keeps float32's range, so one format serves counts and
Fisher vectors of any length, with an error of at most 0.4% of each value.
"""

import numpy as np
from numpy.typing import NDArray

from spark_bovw.common.types import Floats

Packed = NDArray[np.uint16]
Encodings = dict[str, Packed]  # for each channel, (images, length)


def pack(values: Floats) -> Packed:
    bits = np.ascontiguousarray(values, np.float32).view(np.uint32)
    return ((bits + np.uint32(0x8000)) >> np.uint32(16)).astype(np.uint16)


def unpack(packed: Packed) -> Floats:
    return np.left_shift(packed, 16, dtype=np.uint32).view(np.float32)


def at_unit_length(vectors: Floats) -> Floats:
    """A vector of zeros, which has no direction, is given the first."""
    vectors = vectors.copy()
    vectors[np.linalg.norm(vectors, axis=1) < 1e-12, 0] = 1
    units: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    return units

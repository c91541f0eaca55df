"""Arrays for vector loads."""

import numpy as np

from spark_bovw.common.types import Array
from spark_bovw.native.compiler import compiled


@compiled
def aligned_zeros(rows: int, columns: int, like: Array) -> Array:
    """Of the type of `like`. It starts on a cache line, so that no vector load straddles two."""
    memory = np.zeros(rows * columns + 64, like.dtype)
    start = -np.int64(memory.ctypes.data) % 64 // like.itemsize
    aligned: Array = memory[start : start + rows * columns].reshape(rows, columns)
    return aligned

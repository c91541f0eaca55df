"""Gaussian smoothing. With OpenCV's, it would take a fifth of dense SIFT's time."""

from functools import lru_cache

import cv2
import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.native import vector
from spark_bovw.native.compiler import TILE_LANES, aligned_zeros, compiled


def blur(plane: Floats, sigma: float) -> Floats:
    """Smooth out to four sigmas, with the edge repeated."""
    return _filtered(np.ascontiguousarray(plane, np.float32), _taps(sigma)) if sigma else plane


@lru_cache
def _taps(sigma: float) -> Floats:
    taps: Floats = cv2.getGaussianKernel(2 * int(np.ceil(4 * sigma)) + 1, sigma, cv2.CV_32F).ravel()
    return taps


@compiled
def _filtered(plane: Floats, taps: Floats) -> Floats:
    """Filter each row into a ring of rows, and then filter down the ring.

    A row's last vector may run past its end, into spare room or a row that is written later.
    """
    (height, width), reach = plane.shape, len(taps) // 2
    stride = width + -width % TILE_LANES
    padded, ring = np.zeros(stride + 2 * reach, np.float32), aligned_zeros(len(taps), stride, taps)
    out = np.empty(height * width + TILE_LANES, np.float32)
    for y in range(-2 * reach, height):
        source, newest = np.uint64(min(max(y + reach, 0), height - 1)), (y - 1) % len(taps)
        for x in range(width):
            padded[np.uint64(reach + x)] = plane[source, x]
        for x in range(reach):
            padded[x], padded[reach + width + x] = plane[source, 0], plane[source, width - 1]
        for x in range(0, width, TILE_LANES):
            across = down = vector.zeros(taps, TILE_LANES)
            for tap in range(len(taps)):
                across += vector.load(padded, x + tap, TILE_LANES) * taps[tap]
            vector.store(ring, newest * stride + x, across)
            if y >= 0:
                row = newest
                for tap in range(len(taps)):
                    down += vector.load(ring, row * stride + x, TILE_LANES) * taps[tap]
                    row = (row or len(taps)) - 1
                vector.store(out, y * width + x, down)
    return out[: height * width].reshape(height, width)

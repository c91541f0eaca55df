"""Dense SIFT at one scale: from an image's pixels to its bins.

A patch is 4x4 bins, `bin_size` apart. Each bin pools 8 orientations with a triangular filter,
which is the second difference, at distance `bin_size`, of a twice-cumulated sum. So its cost does
not depend on its width. The sums are int32 and may wrap: the differences are exact all the same,
and a flat region comes out as exactly zero.

Layout: a pixel's 8 orientations lie together, as one vector. The image streams through two rings
of rows that fit in the L2 cache, one of cumulated rows and one of pooled rows. Only rows that hold
bin centres are pooled, and a row of patches is written as soon as its last row of bins is ready.
"""

from functools import cache
from typing import Any

import numpy as np

from spark_bovw.common.types import Array, Bytes, Floats
from spark_bovw.native import vector
from spark_bovw.native.compiler import aligned_zeros, compiled, inlined
from spark_bovw.vision.gradients import eighths
from spark_bovw.vision.sift_patches import workspace, write_patches

_F = np.float32
_WINDOW = 1.5  # The Gaussian window's sigma, in bins.
_LANES = 16  # two pixels
# For each orientation, a mask of its own lane and the next.
_SHARING = -(np.eye(8, dtype=np.int32) + np.roll(np.eye(8, dtype=np.int32), 1, axis=1))


@cache
def bin_weights(bin_size: int) -> Floats:
    """For each of the 128 values, the Gaussian window's mean over its bin."""
    reach = np.arange(1 - bin_size, bin_size) / bin_size
    centres = np.arange(4)[:, None] - 1.5
    along = np.exp(-0.5 * ((reach - centres) / _WINDOW) ** 2).mean(axis=1)
    return np.repeat(np.outer(along, along).ravel(), 8).astype(np.float32)


def describe_scale(
    plane: Floats,
    out: Bytes,
    *,
    bin_size: int,
    step: int,
    margin: int,
    floor: float,
    damp: bool,
    root: bool,
    norm: float,
) -> None:
    """Fill `out` (rows, columns, 128) with patches whose first bin is at (`margin`, `margin`).

    Patches with contrast under `floor` are zeroed or, with `damp`, scaled down in proportion.
    The others get the L2 norm `norm`.
    """
    spread = float(plane.max() - plane.min())
    if spread == 0 or out.size == 0:
        out[:] = 0
        return
    # A gradient is at most sqrt(2) * spread long, and the filter's weights sum to bin_size^4.
    unit = 2.0**30 / (bin_size**4 * spread)
    weights = bin_weights(bin_size) / _F(unit * bin_size**2)
    least_mass = _F(floor * (3 * bin_size + 1) ** 2)
    _stream(plane, out, bin_size, step, margin, _F(unit), weights, least_mass, damp, root, _F(norm))


@compiled
def _split_row(
    plane: Floats, y: int, unit: np.float32, scratch: Floats, orientations: Array, shares: Array
) -> None:
    """Share each gradient of a row between the two orientations that it lies between.

    `orientations` gets the lower one. `shares` gets a pair a pixel, the even orientation's first.
    """
    height, width = plane.shape
    row, above, below = plane[y], plane[max(y - 1, 0)], plane[min(y + 1, height - 1)]
    vertical = _F(0.5) if 0 < y < height - 1 else _F(1)
    for x in range(width - 2):
        scratch[x + 1] = _F(0.5) * (row[x + 2] - row[x])
    scratch[0], scratch[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    for x in range(width):
        dx, dy = scratch[x], vertical * (below[x] - above[x])
        magnitude = unit * np.sqrt(dx * dx + dy * dy)
        angle = eighths(dx, dy)
        whole = np.int32(angle)
        share = magnitude * (angle - _F(whole))
        lower, upper = np.int32(magnitude - share + _F(0.5)), np.int32(share + _F(0.5))
        orientations[x] = whole & 7
        shares[2 * x] = upper if whole & 1 else lower
        shares[2 * x + 1] = lower if whole & 1 else upper


@inlined
def _cumulate_row(orientations: Array, shares: Array, border: int, ring: Array, count: int) -> None:
    """Cumulate twice along the row, whose ends are repeated, and then twice down the image."""
    depth, end = len(ring), len(orientations) - border
    for x in range(border):
        for outer, edge in ((x, border), (end + x, end - 1)):
            orientations[outer] = orientations[edge]
            vector.store(shares, 2 * outer, vector.load(shares, 2 * edge, 2))
    newest, last, before = ring[count % depth], ring[(count - 1) % depth], ring[(count - 2) % depth]
    once = twice = vector.zeros(ring, 8)
    for x in range(len(orientations)):
        above = vector.load(last, 8 * x, 8)
        vector.store(newest, 8 * x, above + above - vector.load(before, 8 * x, 8) + twice)
        repeated = vector.load_rows(shares, 2 * x, 0, 4, 2)
        once += repeated & vector.load(_SHARING, 8 * orientations[x], 8)
        twice += once


@inlined
def _second_difference(array: Array, low: int, middle: int, high: int) -> Any:
    centre = vector.load(array, middle, _LANES)
    return vector.load(array, low, _LANES) + vector.load(array, high, _LANES) - centre - centre


@inlined
def _pool_row(ring: Array, newest: int, bin_size: int, across: Array, pooled: Floats) -> None:
    depth, length = ring.shape
    high, middle = newest % depth * length, (newest - bin_size) % depth * length
    low = (newest + 1) % depth * length
    for at in range(0, length, _LANES):
        vector.store(across, at, _second_difference(ring, low + at, middle + at, high + at))
    for at in range(0, len(pooled), _LANES):
        sums = _second_difference(across, at, at + 8 * bin_size, at + 16 * bin_size)
        vector.store(pooled, at, vector.convert(sums, np.float32))


@compiled
def _stream(
    plane: Floats,
    out: Bytes,
    bin_size: int,
    step: int,
    margin: int,
    unit: np.float32,
    weights: Floats,
    least_mass: np.float32,
    damp: bool,
    root: bool,
    norm: np.float32,
) -> None:
    height, width = plane.shape
    span, length, padded = 3 * bin_size, 8 * (width + width % 2), width + 2 * bin_size
    scratch, orientations = np.empty(width, np.float32), np.empty(padded, np.int32)
    shares = np.empty(2 * padded, np.int32)
    ring = aligned_zeros(2 * bin_size + 1, length + 16 * bin_size, shares)
    across = aligned_zeros(1, ring.shape[1], shares)
    pooled, work = aligned_zeros(span + 1, length, plane), workspace(plane)

    # `y` counts from the first row of bins, and the filter reads `bin_size - 1` rows ahead of it.
    for count in range((len(out) - 1) * step + span + 2 * bin_size - 1):
        y = count + 2 - 2 * bin_size
        source = min(max(margin + y + bin_size - 1, 0), height - 1)
        _split_row(plane, source, unit, scratch, orientations[bin_size:], shares[2 * bin_size :])
        _cumulate_row(orientations, shares, bin_size, ring, count)
        holds_bins = False
        for above in range(0, min(y, span) + 1, bin_size):
            holds_bins |= (y - above) % step == 0
        if holds_bins:
            _pool_row(ring, count, bin_size, across, pooled[y % (span + 1)])
        top = y - span
        if top >= 0 and top % step == 0:
            tops = (
                top % (span + 1) * length + 8 * margin,
                (top + bin_size) % (span + 1) * length + 8 * margin,
                (top + 2 * bin_size) % (span + 1) * length + 8 * margin,
                y % (span + 1) * length + 8 * margin,
            )
            write_patches(
                pooled,
                tops,
                8 * step,
                8 * bin_size,
                weights,
                least_mass,
                damp,
                root,
                norm,
                work,
                out[top // step],
            )

"""Dense SIFT at one scale: the hot loop.

A patch is 4x4 bins, `bin_size` apart. Each bin pools 8 orientations with a triangular filter,
which is the second difference, at distance `bin_size`, of a twice-cumulated sum. So its cost does
not depend on its width. The sums are int32 and may wrap: the differences are exact all the same,
and a flat region comes out as exactly zero.

Layout: a pixel's 8 orientations lie together, as one vector. The image streams through two rings
of rows that fit in the L2 cache, one of cumulated rows and one of pooled rows. Only rows that hold
bin centres are pooled, and a row of patches is packed as soon as its last row of bins is ready.
"""

from functools import cache
from typing import Any

import numpy as np

from spark_bovw.common.types import Array, Bytes, Floats
from spark_bovw.native import vector
from spark_bovw.native.compiler import compiled, inlined
from spark_bovw.vision.gradients import eighths

_F = np.float32
_CLIP = _F(0.2)
_WINDOW = 1.5  # The Gaussian window's sigma, in bins.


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
    least_mass = floor * (3 * bin_size + 1) ** 2
    _stream(plane, out, bin_size, step, margin, _F(unit), weights, _F(least_mass), damp, root, norm)


@compiled
def _split_row(plane: Floats, y: int, unit: np.float32, scratch: Floats, shares: Array) -> None:
    """For each pixel of a row: the orientation below its gradient's, and the two shares."""
    height, width = plane.shape
    row, above, below = plane[y], plane[max(y - 1, 0)], plane[min(y + 1, height - 1)]
    vertical = _F(0.5) if 0 < y < height - 1 else _F(1)
    for x in range(width - 2):
        scratch[x + 1] = _F(0.5) * (row[x + 2] - row[x])
    scratch[0], scratch[width - 1] = row[1] - row[0], row[width - 1] - row[width - 2]
    orientation, lower, upper = shares[0], shares[1], shares[2]
    for x in range(width):
        dx, dy = scratch[x], vertical * (below[x] - above[x])
        magnitude = unit * np.sqrt(dx * dx + dy * dy)
        angle = eighths(dx, dy)
        orientation[x] = whole = np.int32(angle)
        share = magnitude * (angle - _F(whole))
        lower[x] = np.int32(magnitude - share + _F(0.5))
        upper[x] = np.int32(share + _F(0.5))


@inlined
def _cumulate_row(shares: Array, once: Array, previous: Array, twice: Array) -> None:
    for x in range(shares.shape[1]):
        once[np.uint64(8 * x + (shares[0, x] & 7))] += shares[1, x]
        once[np.uint64(8 * x + ((shares[0, x] + 1) & 7))] += shares[2, x]
    for at in range(0, len(once), 8):
        vector.store(twice, at, vector.load(previous, at, 8) + vector.load(once, at, 8))


@inlined
def _second_difference(array: Array, low: int, middle: int, high: int) -> Any:
    centre = vector.load(array, middle, 8)
    return vector.load(array, low, 8) + vector.load(array, high, 8) - centre - centre


@inlined
def _pool_row(ring: Array, newest: int, bin_size: int, across: Array, pooled: Floats) -> None:
    depth, length = ring.shape
    high, middle = newest % depth * length, (newest + depth - bin_size) % depth * length
    low = (newest + 1) % depth * length
    once = twice = vector.zeros(ring, 8)
    for x in range(length // 8 + 2 * bin_size):
        at = min(max(8 * (x - bin_size), 0), length - 8)
        vector.store(across, 8 * x, twice)
        once += _second_difference(ring, low + at, middle + at, high + at)
        twice += once
    for at in range(0, length, 8):
        sums = _second_difference(across, at, at + 8 * bin_size, at + 16 * bin_size)
        vector.store(pooled, at, vector.convert(sums, np.float32))


@inlined
def _patch(pooled: Floats, tops: Any, at: int, bin_size: int) -> Any:
    return vector.concatenate(
        (
            vector.load_rows(pooled, tops[0] + at, 8 * bin_size, 4, 8),
            vector.load_rows(pooled, tops[1] + at, 8 * bin_size, 4, 8),
            vector.load_rows(pooled, tops[2] + at, 8 * bin_size, 4, 8),
            vector.load_rows(pooled, tops[3] + at, 8 * bin_size, 4, 8),
        )
    )


@inlined
def _pack_row(
    patches: Floats,
    factors: Floats,
    least_mass: np.float32,
    damp: bool,
    root: bool,
    norm: float,
    out: Bytes,
) -> None:
    """Normalise a row of patches. Short separate passes let the CPU overlap their latencies."""
    for column in range(len(patches)):
        values = vector.load(patches, 128 * column, 128)
        mass = vector.total(values)
        faint = mass / least_mass if damp else _F(0)
        factors[0, column] = _F(norm) * (faint if mass < least_mass else _F(1))
        factors[1, column] = _CLIP * np.sqrt(vector.total(values * values))
    for column in range(len(patches)):
        values = vector.minimum(vector.load(patches, 128 * column, 128), factors[1, column])
        if root:
            values = vector.sqrt(values)
        vector.store(patches, 128 * column, values)
        factors[0, column] /= np.sqrt(max(vector.total(values * values), _F(1e-30)))
    for column in range(len(patches)):
        values = vector.minimum(vector.load(patches, 128 * column, 128) * factors[0, column], 255)
        vector.store(out, 128 * column, vector.convert(vector.convert(values, np.int32), np.uint8))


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
    norm: float,
) -> None:
    height, width = plane.shape
    rows, columns, _ = out.shape
    length, span, depth = 8 * width, 3 * bin_size, 2 * bin_size + 1
    scratch, shares = np.empty(width, np.float32), np.empty((3, width), np.int32)
    once, ring = np.zeros(length, np.int32), np.zeros((depth, length), np.int32)
    across = np.empty(length + 16 * bin_size, np.int32)
    pooled = np.empty((span + 1, length), np.float32)
    patches, factors = np.empty((columns, 128), np.float32), np.empty((2, columns), np.float32)

    # `y` counts from the first row of bins, and the filter reads `bin_size - 1` rows ahead of it.
    for count in range((rows - 1) * step + span + 2 * bin_size - 1):
        y = count + 2 - 2 * bin_size
        _split_row(plane, min(max(margin + y + bin_size - 1, 0), height - 1), unit, scratch, shares)
        _cumulate_row(shares, once, ring[(count + depth - 1) % depth], ring[count % depth])
        holds_bins = False
        for above in range(0, min(y, span) + 1, bin_size):
            holds_bins |= (y - above) % step == 0
        if holds_bins:
            _pool_row(ring, count, bin_size, across, pooled[y % (span + 1)])
        top = y - span
        if top >= 0 and top % step == 0:
            tops = (
                top % (span + 1) * length,
                (top + bin_size) % (span + 1) * length,
                (top + 2 * bin_size) % (span + 1) * length,
                y % (span + 1) * length,
            )
            for column in range(columns):
                patch = _patch(pooled, tops, 8 * (margin + column * step), bin_size)
                vector.store(patches, 128 * column, patch * vector.load(weights, 0, 128))
            _pack_row(patches, factors, least_mass, damp, root, norm, out[top // step])

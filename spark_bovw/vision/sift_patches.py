"""Dense SIFT's last step: from a row of bins to normalised patches of bytes.

A patch needs three sums over its 128 values. Adding up one vector's lanes is slow, so each sum is
first kept as 16 parts, and those of 16 patches are then added up together. The order of the
additions is the same on every CPU.
"""

from typing import Any

import numpy as np

from spark_bovw.common.types import Bytes, Floats
from spark_bovw.native import vector
from spark_bovw.native.compiler import REGISTER_BYTES, aligned_zeros, compiled, inlined

_F = np.float32
_CLIP = _F(0.2)  # No value may exceed this share of its patch's length.
_PARTS = _BATCH = 16
_ALL_PARTS = _BATCH * _PARTS


@compiled
def workspace(like: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """For a batch: its values, the parts of two sums, and each patch's clip and factor."""
    masses, squares = aligned_zeros(_BATCH, _PARTS, like), aligned_zeros(_BATCH, _PARTS, like)
    clips, factors = np.empty(_BATCH, np.float32), np.empty(_BATCH, np.float32)
    return aligned_zeros(_BATCH, 128, like), masses, squares, clips, factors


@inlined
def _totals(parts: Floats) -> Any:
    return vector.row_totals(vector.load(parts, 0, _ALL_PARTS), _BATCH)


@compiled
def write_patches(
    bins: Floats,
    tops: tuple[int, int, int, int],
    step: int,
    gap: int,
    weights: Floats,
    least_mass: np.float32,
    damp: bool,
    root: bool,
    norm: np.float32,
    work: tuple[Floats, Floats, Floats, Floats, Floats],
    out: Bytes,
) -> None:
    """Fill `out` with a row of patches. The first one's four rows of bins begin at `tops`.

    Patches lie `step` values apart in `bins`, and a patch's bins lie `gap` values apart.
    """
    patches, masses, squares, clips, factors = work
    zero = vector.zeros(bins, _PARTS)
    for first in range(0, len(out), _BATCH):
        count = min(_BATCH, len(out) - first)
        for patch in range(count):
            mass = square = zero
            for part in range(8):
                at = tops[part // 2] + (first + patch) * step + part % 2 * 2 * gap
                values = vector.load_rows(bins, at, gap, 2, 8)
                values = values * vector.load(weights, _PARTS * part, _PARTS)
                vector.store(patches, 128 * patch + _PARTS * part, values)
                mass, square = mass + values, square + values * values
            vector.store(masses, _PARTS * patch, mass)
            vector.store(squares, _PARTS * patch, square)
        vector.store(clips, 0, vector.sqrt(_totals(squares)) * _CLIP)

        for patch in range(count):
            square = zero
            for at in range(128 * patch, 128 * patch + 128, _PARTS):
                values = vector.minimum(vector.load(patches, at, _PARTS), clips[patch])
                square += values if root else values * values
            vector.store(squares, _PARTS * patch, square)
        mass = _totals(masses)
        faint = mass / least_mass if damp else zero
        lengths = vector.where_less(mass, zero + least_mass, faint, zero + 1) * norm
        vector.store(factors, 0, lengths / vector.sqrt(_totals(squares) + _F(1e-30)))

        for patch in range(count):
            clip, factor = clips[patch], factors[patch]
            for at in range(128 * patch, 128 * patch + 128, REGISTER_BYTES):
                some = vector.minimum(vector.load(patches, at, REGISTER_BYTES), clip)
                if root:  # With one store for both, the compiler would always take the root.
                    vector.store(out, 128 * first + at, vector.to_bytes(vector.sqrt(some) * factor))
                else:
                    vector.store(out, 128 * first + at, vector.to_bytes(some * factor))

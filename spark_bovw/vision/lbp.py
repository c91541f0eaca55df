"""Texture as histograms of uniform local binary patterns (Ojala, Pietikainen and Maenpaa).

Each pixel is compared with 8 interpolated points on a circle. The 58 patterns with at most two
changes round the circle have a bin each, and the rest share one.
"""

from functools import cache
from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Bytes, Floats, Integers
from spark_bovw.native.compiler import compiled
from spark_bovw.vision.cells import CellDescriptor, cell_histograms, root_bytes
from spark_bovw.vision.features import Picture
from spark_bovw.vision.forms import Form

_BINS = 59
_UNIFORM = np.array(
    [(code ^ (code >> 1 | code << 7 & 255)).bit_count() <= 2 for code in range(256)]
)
_BIN_OF_CODE = np.where(_UNIFORM, np.cumsum(_UNIFORM) - 1, _BINS - 1).astype(np.uint8)
_TIE = np.float32(1e-6)  # Rounding in the interpolation must not break a tie.


class Lbp(CellDescriptor):
    """Local binary patterns, counted in patches."""

    kind: Literal["lbp"] = "lbp"
    radius: int = Field(1, ge=1, le=16)
    """The circle's radius in pixels."""

    @property
    def cell_dimensions(self) -> int:
        return _BINS

    def cell_order_in(self, form: Form) -> Integers:
        return _bin_order(form)

    def measure(self, picture: Picture) -> Floats:
        bins = _BIN_OF_CODE.take(patterns(picture.grey, self.radius))
        return cell_histograms(bins, np.ones_like(picture.grey), _BINS, self.cell_size)

    def pack(self, blocks: Floats) -> Bytes:
        return root_bytes(blocks)


@cache
def _bin_order(form: Form) -> Integers:
    bit_of_direction = -np.arange(8) % 8  # Bits run anticlockwise, and directions clockwise.
    earlier_bits = bit_of_direction[form.eighths_order()[bit_of_direction]]
    bits = np.arange(256)[:, None] >> np.arange(8) & 1
    order = np.empty(_BINS, np.int64)
    order[_BIN_OF_CODE] = _BIN_OF_CODE[bits @ (1 << earlier_bits)]
    return order


def patterns(plane: Floats, radius: int) -> Bytes:
    """Bit k is set where the point k eighths of a turn anticlockwise from east is no darker."""
    angles = np.arange(8) * np.pi / 4
    points = np.round(radius * np.stack([-np.sin(angles), np.cos(angles)], axis=1), 5)
    return _compare(np.pad(plane, radius + 1, mode="edge"), radius + 1, points)


@compiled
def _compare(padded: Floats, border: int, points: Floats) -> Bytes:
    height, width = padded.shape[0] - 2 * border, padded.shape[1] - 2 * border
    codes = np.zeros((height, width), np.uint8)
    for y in range(height):
        centre, code = padded[y + border, border:], codes[y]
        for bit in range(8):
            row, column = int(np.floor(points[bit, 0])), int(np.floor(points[bit, 1]))
            down, right = np.float32(points[bit, 0] - row), np.float32(points[bit, 1] - column)
            upper = padded[y + border + row, border + column :]
            lower = padded[y + border + row + 1, border + column :]
            for x in range(width):
                top = upper[x] + right * (upper[x + 1] - upper[x])
                bottom = lower[x] + right * (lower[x + 1] - lower[x])
                code[x] |= np.uint8(top + down * (bottom - top) >= centre[x] - _TIE) << bit
    return codes

"""Histograms of oriented gradients, after Dalal and Triggs, with scikit-image's conventions.

Central differences, zero across the border; each pixel votes for one unsigned orientation; blocks
are normalised by L2, clipped at 0.2 and normalised again.
"""

from typing import Literal

import cv2
import numpy as np
from pydantic import Field, model_validator

from spark_bovw.common.types import Array, Bytes, Floats, Integers
from spark_bovw.native.compiler import compiled
from spark_bovw.vision.cells import CellDescriptor, cell_histograms
from spark_bovw.vision.features import (
    BYTE_NORM,
    Picture,
    Side,
    ValueType,
    grid_count,
    whole_frame,
)
from spark_bovw.vision.forms import Form
from spark_bovw.vision.gradients import eighths
from spark_bovw.vision.smoothing import blur


class Hog(CellDescriptor):
    """HOG blocks, as local descriptors or as one vector for the whole image."""

    kind: Literal["hog"] = "hog"
    window: tuple[Side, Side] | None = None
    """Stretch the image to this width and height, and join all blocks into one vector."""
    orientations: int = Field(9, ge=2, le=36)
    """The number of orientation bins over 180 degrees."""
    sigma: float = Field(0.0, ge=0, le=16)
    """The standard deviation, in pixels, of a Gaussian blur that is applied first."""
    gamma: bool = False
    """Take the square root of the pixels beforehand."""
    max_magnitude: float | None = Field(None, gt=0)
    """A cap on each pixel's gradient magnitude, which is its vote in the histogram."""

    @model_validator(mode="after")
    def _window_holds_a_block(self) -> "Hog":
        if self.window and min(self.window) < self.block_cells * self.cell_size:
            raise ValueError(
                "the window is smaller than one block of cells; enlarge it, or lower cell_size"
            )
        return self

    @property
    def is_local(self) -> bool:
        return self.window is None

    @property
    def value_type(self) -> ValueType:
        return "bytes" if self.is_local else "positive"

    @property
    def cell_dimensions(self) -> int:
        return self.orientations

    @property
    def dimensions(self) -> int:
        blocks = [
            grid_count(side // self.cell_size, self.block_cells, self.block_stride)
            for side in self.window or ()
        ]
        return super().dimensions * int(np.prod(blocks))

    def cell_order_in(self, form: Form) -> Integers | None:
        """A quarter turn moves an odd number of bins by half a bin, which no order can do."""
        count = self.orientations
        if self.window or (form.swaps_axes and count % 2):
            return None
        centres = (np.arange(count) + 0.5) / count / 2
        return np.floor(form.inverse.of_angles(centres) * 2 * count).astype(np.int64) % count

    def compute(self, picture: Picture) -> tuple[Array, Floats]:
        blocks, frames = super().compute(self.windowed(picture))
        if self.is_local:
            return blocks, frames
        return blocks.reshape(1, -1), whole_frame(picture)

    def windowed(self, picture: Picture) -> Picture:
        if self.window is None:
            return picture
        shrinks = all(np.greater_equal(picture.grey.shape[::-1], self.window))
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        return Picture(cv2.resize(picture.grey, self.window, interpolation=method))

    def measure(self, picture: Picture) -> Floats:
        plane = np.sqrt(np.maximum(picture.grey, 0)) if self.gamma else picture.grey
        cap = np.float32(self.max_magnitude or np.inf)
        bins, votes = _votes(blur(plane, self.sigma), self.orientations, cap)
        return cell_histograms(bins, votes, self.orientations, self.cell_size)

    def pack(self, blocks: Floats) -> Array:
        normalised = _unit_length(np.minimum(_unit_length(blocks), 0.2))
        if self.is_local:
            return np.minimum(BYTE_NORM * normalised, 255).astype(np.uint8)
        return normalised


def _unit_length(blocks: Floats) -> Floats:
    scaled: Floats = blocks / np.sqrt(np.einsum("ij,ij->i", blocks, blocks) + 1e-10)[:, None]
    return scaled


@compiled
def _votes(plane: Floats, orientations: int, cap: np.float32) -> tuple[Bytes, Floats]:
    height, width = plane.shape
    bins, votes = np.empty(plane.shape, np.uint8), np.empty(plane.shape, np.float32)
    across, count = np.zeros(width, np.float32), np.float32(orientations)
    for y in range(height):
        reach = 1 if 0 < y < height - 1 else 0
        row, above, below = plane[y], plane[y - reach], plane[y + reach]
        for x in range(width - 2):
            across[x + 1] = row[x + 2] - row[x]
        for x in range(width):
            dx, dy = across[x], below[x] - above[x]
            votes[y, x] = min(np.sqrt(dx * dx + dy * dy), cap)
            # The nudge puts exact diagonals on the same side of a bin's edge as exact arithmetic.
            halves = (eighths(dx, dy) + np.float32(2e-5)) * np.float32(0.25)
            bins[y, x] = np.int32((halves - np.floor(halves)) * count)
    return bins, votes

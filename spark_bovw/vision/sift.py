"""Dense SIFT at several scales, in grey or in opponent colour.

The geometry is VLFeat's, with its flat window: patches of `3 * bin_size + 1` pixels between the
outer bin centres, on one grid, with their centres aligned across scales.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.types import Bytes, Floats, Integers
from spark_bovw.vision.features import (
    BYTE_NORM,
    LARGEST_SIDE,
    Descriptor,
    Picture,
    grid_count,
    grid_frames,
)
from spark_bovw.vision.forms import Form
from spark_bovw.vision.sift_scale import describe_scale
from spark_bovw.vision.smoothing import blur


class DenseSift(Descriptor):
    """SIFT on a regular grid."""

    kind: Literal["sift"] = "sift"
    bin_sizes: tuple[Annotated[int, Field(ge=1, le=24)], ...] = Field((4,), min_length=1)
    """The side of a spatial bin in pixels, for each scale. All scales go into one bag."""
    step: int = Field(3, ge=1, le=LARGEST_SIDE)
    """Pixels between patches."""
    blur: float = Field(0.0, ge=0, le=2)
    """The smoothing before each scale: its sigma as a multiple of the bin size."""
    root: bool = True
    """RootSIFT: L1 normalisation, then a square root."""
    contrast_floor: float = Field(0.02, ge=0)
    """The contrast below which a patch counts as faint."""
    faint: Literal["damp", "zero"] = "damp"
    """Scale a faint patch down in proportion to its contrast, or make it zero."""
    opponent: bool = False
    """Describe intensity and both opponent colours: 384 values rather than 128."""

    @property
    def dimensions(self) -> int:
        return 384 if self.opponent else 128

    @property
    def needs_colour(self) -> bool:
        return self.opponent

    def order_in(self, form: Form) -> Integers:
        planes = np.arange(0, self.dimensions, 128)[:, None]
        order: Integers = (planes + form.block_order(4, form.eighths_order())).ravel()
        return order

    def compute(self, picture: Picture) -> tuple[Bytes, Floats]:
        margins = [3 * (max(self.bin_sizes) - size) // 2 for size in self.bin_sizes]
        grids = [
            [grid_count(side - margin, 3 * size + 1, self.step) for side in picture.grey.shape]
            for size, margin in zip(self.bin_sizes, margins, strict=True)
        ]
        count = sum(rows * columns for rows, columns in grids)
        values = np.empty((self.dimensions // 128, count, 128), np.uint8)
        frames = np.empty((3, count), np.float32).T
        start = 0
        for size, margin, (rows, columns) in zip(self.bin_sizes, margins, grids, strict=True):
            scale = slice(start, start + rows * columns)
            start = scale.stop
            frames[scale] = grid_frames(rows, columns, margin + 1.5 * size, self.step, 4 * size)
            for plane, out in zip(self._planes(picture, size), values, strict=True):
                describe_scale(
                    plane,
                    out[scale].reshape(rows, columns, 128),
                    bin_size=size,
                    step=self.step,
                    margin=margin,
                    floor=self.contrast_floor,
                    damp=self.faint == "damp",
                    root=self.root,
                    norm=BYTE_NORM / len(values) ** 0.5,
                )
        return values.transpose(1, 0, 2).reshape(count, self.dimensions), frames

    def _planes(self, picture: Picture, bin_size: int) -> list[Floats]:
        sigma = self.blur * bin_size
        colours = picture.opponent[1:] if self.opponent else ()
        return [picture.blurred(sigma), *(blur(plane, sigma) for plane in colours)]

"""Local colour. A grey image is described as the colour image with three equal planes."""

from typing import Literal

import cv2
import numpy as np
from pydantic import Field

from spark_bovw.common.types import Bytes, Floats, Integers
from spark_bovw.vision.cells import CellDescriptor, cell_histograms, root_bytes
from spark_bovw.vision.features import BYTE_NORM, Picture
from spark_bovw.vision.forms import Form


class _Colours(CellDescriptor):
    @property
    def needs_colour(self) -> bool:
        return True

    def cell_order_in(self, form: Form) -> Integers:
        return np.arange(self.cell_dimensions)


class ColourHistogram(_Colours):
    """Joint red, green and blue histograms."""

    kind: Literal["colour_histogram"] = "colour_histogram"
    levels: int = Field(4, ge=2, le=6)
    """The number of bins for each of red, green and blue."""

    @property
    def cell_dimensions(self) -> int:
        return self.levels**3

    def measure(self, picture: Picture) -> Floats:
        planes = [picture.grey] * 3 if picture.colour is None else cv2.split(picture.colour)
        bins = np.zeros(picture.grey.shape, np.uint8)
        for plane in planes:
            bins = bins * self.levels + np.clip(plane * self.levels, 0, self.levels - 1).astype("B")
        return cell_histograms(bins, np.ones_like(picture.grey), self.levels**3, self.cell_size)

    def pack(self, blocks: Floats) -> Bytes:
        return root_bytes(blocks)


class ColourStatistics(_Colours):
    """The mean and deviation of intensity and of both opponent colours."""

    kind: Literal["colour_statistics"] = "colour_statistics"

    @property
    def cell_dimensions(self) -> int:
        return 6

    def measure(self, picture: Picture) -> Floats:
        grey, red_green, yellow_blue = picture.opponent
        values = []
        for plane, offset in ((grey, 0.0), (red_green, 0.5), (yellow_blue, 0.5)):
            mean = self._cell_means(plane)
            variance = np.maximum(self._cell_means(plane * plane) - mean * mean, 0)
            values += [mean + offset, 2 * np.sqrt(variance)]  # Each runs from 0 to 1.
        return np.stack(values, axis=2)

    def pack(self, blocks: Floats) -> Bytes:
        top = min(255, int(BYTE_NORM / self.dimensions**0.5))
        packed: Bytes = np.rint(top * np.clip(blocks, 0, 1)).astype(np.uint8)
        return packed

    def _cell_means(self, plane: Floats) -> Floats:
        rows, columns = (side // self.cell_size for side in plane.shape)
        whole = plane[: rows * self.cell_size, : columns * self.cell_size]
        means: Floats = cv2.resize(whole, (columns, rows), interpolation=cv2.INTER_AREA)
        return means

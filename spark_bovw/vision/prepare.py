"""From an image in any form to the picture that descriptors see."""

from typing import Any

import cv2
import numpy as np
from PIL import Image
from pydantic import Field, PositiveInt, model_validator

from spark_bovw.common.options import GrowingOptions
from spark_bovw.common.types import Floats
from spark_bovw.vision.decode import MAX_PIXELS, Decoded, Size, decode, standard_form
from spark_bovw.vision.features import LARGEST_SIDE, Picture, Side
from spark_bovw.vision.forms import Symmetry
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.tiles import tile_boxes

_STANDARD_DEVIATION = 0.2  # about that of a photograph, so that contrast floors keep their meaning


class Preparation(GrowingOptions):
    """What is done to each image before it is described."""

    added = ("symmetry",)

    longest_side: int = Field(400, ge=8, le=LARGEST_SIDE)
    """An image whose longest side exceeds this many pixels is reduced to it, keeping its shape."""
    enlarge_to: int = Field(0, ge=0, le=LARGEST_SIDE)
    """Images whose longest side is shorter than this are enlarged to it."""
    size: tuple[Side, Side] | None = None
    """Stretch every image to this width and height, ignoring `longest_side` and `enlarge_to`."""
    tile: int | None = Field(None, ge=32, le=LARGEST_SIDE)
    """For a flaw model: cut images into overlapping squares of so many pixels, and prepare each."""
    padding: int = Field(0, ge=0, le=256)
    """Pixels of mirrored border, so that patches can be centred near the edge."""
    standardise: bool = False
    """Give each image the same mean and standard deviation of brightness."""
    symmetry: Symmetry = "none"
    """Which forms of an image count as the same: `mirror` its mirror image, `all` also any turn."""
    bands: tuple[PositiveInt, ...] | None = None
    """The bands to use, counted from 1. Three are read as RGB; any other number is averaged."""
    range: tuple[float, float] | None = None
    """The values taken as black and white in images of over 8 bits. Unset: chosen per image."""

    @model_validator(mode="after")
    def _has_levels(self) -> "Preparation":
        if self.bands == ():
            raise ValueError("bands is empty")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range is [black, white], with the lower value first")
        return self

    def plain(self, *without: str) -> dict[str, Any]:
        """Leave out an unset `tile`, so that the names of stored descriptors do not change."""
        if self.tile is None:
            return super().plain(*without, "tile")
        return super().plain(*without)

    @property
    def levels(self) -> Levels:
        return Levels(self.bands, self.range)

    def target(self, size: Size) -> Size:
        if self.size:
            return self.size
        scale = min(max(*size, self.enlarge_to), self.longest_side) / max(size)
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    def pixels(
        self, source: bytes | Image.Image, *, colour: bool, max_pixels: int = MAX_PIXELS
    ) -> Image.Image:
        """Return the image decoded, upright and resized. With `tile`, it keeps its full size."""
        if isinstance(source, bytes):
            return self.decoded(source, colour=colour, max_pixels=max_pixels).image
        image = standard_form(source, colour=colour, levels=self.levels)
        return image if self.tile else self.resized(image)

    def shown(self, data: bytes, max_pixels: int = MAX_PIXELS) -> Image.Image:
        """Like `pixels`, but in the colours that a viewer shows. Use it for what people see."""
        return self.decoded(data, colour=True, max_pixels=max_pixels, srgb=True).image

    def decoded(self, data: bytes, *, colour: bool, max_pixels: int, srgb: bool = False) -> Decoded:
        """Like `pixels`, with what else the decoder found."""
        found = decode(
            data,
            colour=colour,
            needed=self._needed,
            max_pixels=max_pixels,
            levels=self.levels,
            srgb=srgb,
        )
        return found if self.tile else found._replace(image=self.resized(found.image))

    def resized(self, image: Image.Image) -> Image.Image:
        size = self.target(image.size)
        if size == image.size:
            return image
        return image.resize(size, Image.Resampling.BICUBIC, reducing_gap=3.0)

    def picture(self, image: Image.Image) -> Picture:
        grey = _unit_range(image if image.mode == "L" else image.convert("L"))
        planes = [grey] if image.mode == "L" else [grey, _unit_range(image)]
        if self.standardise:
            gain = np.float32(_STANDARD_DEVIATION / max(grey.std(), 1 / 255))
            planes = [(plane - grey.mean()) * gain + np.float32(0.5) for plane in planes]
        if self.padding:
            border = (self.padding,) * 4
            planes = [cv2.copyMakeBorder(p, *border, cv2.BORDER_REFLECT_101) for p in planes]
        return Picture(planes[0], planes[1] if len(planes) > 1 else None, self.padding)

    def _needed(self, stored: Size) -> Size:
        if self.tile:
            tile_boxes(stored, self.tile)  # It refuses too many before any pixel is decoded.
            return stored
        # A fixed size applies after EXIF rotation, so either side may have to be the long one.
        return (max(self.size),) * 2 if self.size else self.target(stored)


def _unit_range(image: Image.Image) -> Floats:
    values: Floats = np.multiply(np.asarray(image), np.float32(1 / 255), dtype=np.float32)
    return values

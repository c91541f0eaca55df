"""Ordinary images and their frames as rasters. They have to be decoded whole."""

from functools import cached_property

import cv2
import numpy as np
from PIL import Image

from spark_bovw.common.types import Array
from spark_bovw.vision.decode import Size, check_size, decode, opened, standard_form, upright_turn
from spark_bovw.vision.formats import image_format, require_extra, unknown_content
from spark_bovw.vision.levels import Levels, band_extremes
from spark_bovw.vision.rasters.raster import HeldRaster, Raster, Style, Window

_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF", "HEIC")
_SAMPLED_PIXELS = 1 << 21


class Pictures:
    """The frames of one file, counted from 0. Reading them in order takes one pass."""

    def __init__(self, data: bytes, max_pixels: int) -> None:
        kind = image_format(data)
        if kind is None:
            raise unknown_content(data)
        require_extra(kind)
        self._kind = kind
        self._data = data
        self._max_pixels = max_pixels

    def count(self) -> int:
        if self._kind == "DICOM":
            _, count = self._scan(0)
            return count
        return int(getattr(self._opened, "n_frames", 1)) if self._kind in _ANIMATED else 1

    def fits(self, side: int) -> bool:
        """Whether its header shows that it is no larger than a square of this side."""
        return self._kind not in ("DICOM", "JXL") and max(self._opened.size) <= side

    def size(self, number: int) -> Size:
        if self._kind in ("DICOM", "JXL", "TIFF"):
            return self.raster(number).size
        image = self._frame(number)
        turn = upright_turn(image)
        is_turned = turn is not None and Image.new("1", (1, 2)).transpose(turn).width == 2
        return (image.height, image.width) if is_turned else image.size

    def raster(self, number: int) -> Raster:
        if self._kind == "DICOM":
            image, _ = self._scan(number)
        elif self._kind == "JXL":
            image = decode(
                self._data, colour=True, needed=lambda size: size, max_pixels=self._max_pixels
            ).image
        else:
            image = self._frame(number)
        if (deep := self._deep_values(image)) is not None:
            pixels = deep.reshape(-1, deep.shape[2])
            extremes = band_extremes(pixels[:: 1 + len(pixels) // _SAMPLED_PIXELS], None)
            return HeldRaster(Window(deep), Style(is_rgb=deep.shape[2] == 3, extremes=extremes))
        return held_raster(np.asarray(standard_form(image, colour=True)))

    @cached_property
    def _opened(self) -> Image.Image:
        return opened(self._kind, self._data)

    def _frame(self, number: int) -> Image.Image:
        image = self._opened
        if number != image.tell():
            image.seek(number)
        check_size(*image.size, self._max_pixels)
        return image

    def _scan(self, number: int) -> tuple[Image.Image, int]:
        from spark_bovw.vision import dicom

        def check(width: int, height: int) -> None:
            check_size(width, height, self._max_pixels)

        return dicom.picture(self._data, Levels(), check, number)

    def _deep_values(self, image: Image.Image) -> Array | None:
        """The upright values of an image of over 8 bits, so that `image.range` still applies."""
        if image.mode.startswith(("I", "F")):
            image.load()
            turn = upright_turn(image)
            return np.atleast_3d(np.asarray(image if turn is None else image.transpose(turn)))
        if self._kind == "PNG" and image.mode == "RGB" and self._data[24] == 16:
            flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
            values: Array = cv2.imdecode(np.frombuffer(self._data, np.uint8), flags)[:, :, ::-1]
            return values
        return None


def held_raster(pixels: Array) -> Raster:
    """A raster of 8-bit grey or RGB pixels."""
    return HeldRaster(Window(np.atleast_3d(pixels)), Style(is_rgb=pixels.ndim == 3))

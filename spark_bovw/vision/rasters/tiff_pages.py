"""A TIFF's pictures, each with its overviews and its mask, as rasters."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import BinaryIO

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffFileError, TiffPage

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Array
from spark_bovw.vision import tiff
from spark_bovw.vision.decode import Size
from spark_bovw.vision.levels import band_extremes
from spark_bovw.vision.rasters.raster import Raster, Style, Window
from spark_bovw.vision.rasters.segments import Segments
from spark_bovw.vision.rasters.window_files import fill_value
from spark_bovw.vision.tiles import Box

_READ_AS_STORED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)
_SAMPLED_SEGMENTS = 48  # A deep scene's range of values is taken from so many.
_SAMPLED_PIXELS = 1 << 15  # of each
_LEVEL_TOLERANCE = 1.02  # An overview's size is rounded, so its factor is not quite whole.


@dataclass
class PageFamily:
    """One picture of a TIFF. Its other pages are smaller copies of it, or masks."""

    full: TiffPage
    overviews: list[TiffPage] = field(default_factory=list)
    masks: list[TiffPage] = field(default_factory=list)

    @property
    def has_windows(self) -> bool:
        """Whether its stored values can be used as they are. Others are decoded whole."""
        page = self.full
        is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
        is_upright = page.tags.valueof("Orientation", 1) == 1
        is_plain = page.imagedepth == 1 and page.dtype is not None and page.dtype.kind in "uif"
        is_packed = page.bitspersample < 8 and page.photometric != PHOTOMETRIC.PALETTE
        is_known = page.photometric in _READ_AS_STORED or is_jpeg
        return bool(is_known and is_upright and is_plain and not is_packed)

    def add(self, page: TiffPage) -> bool:
        """Keep a page that is an overview or a mask. Return whether it belongs to this picture."""
        if page.is_mask:
            self.masks.append(page)
            return True
        full = self.full
        is_level = page.is_tiled and full.is_tiled and _is_smaller_copy(page, full)
        if is_level:
            self.overviews.append(page)
        # A slide's other pages include its label, which may name the patient, and is never read.
        return bool(is_level or page.is_reduced or tiff.is_slide(full))


def page_families(file: TiffFile, most: int) -> list[PageFamily]:
    """The file's first `most` pictures. A damaged later page spoils none of those before it."""
    families: list[PageFamily] = []
    with suppress(TiffFileError):
        for each in file.pages:
            page = each.aspage()
            if families and families[-1].add(page):
                continue
            if len(families) == most:
                break
            families.append(PageFamily(page))
            for below in page.pages or ():
                families[-1].add(below.aspage())
    return families


def _is_smaller_copy(page: TiffPage, full: TiffPage) -> bool:
    factor = full.imagewidth / page.imagewidth
    has_same_shape = abs(full.imagelength / factor - page.imagelength) <= 1 + (
        page.imagelength / page.imagewidth
    )
    is_alike = (page.samplesperpixel, page.dtype) == (full.samplesperpixel, full.dtype)
    return bool(factor >= 1.5 and has_same_shape and is_alike)


@dataclass(frozen=True)
class TiffRaster(Raster):
    family: PageFamily
    stream: BinaryIO
    max_pixels: int
    parent: "TiffRaster | None" = None
    """For an overview: the raster at full resolution."""

    @property
    def size(self) -> Size:
        return self.family.full.imagewidth, self.family.full.imagelength

    @cached_property
    def style(self) -> Style:
        if self.parent:
            return self.parent.style
        style = self._stated_style
        if self.family.full.dtype == np.uint8 or self._palette is not None:
            return style
        return replace(style, extremes=band_extremes(self._sample(), style.no_data))

    def pixels(self, box: Box) -> Window:
        page = self.family.full
        values = self._segments.read(box, fill_value(self._stated_style, np.empty(0, page.dtype)))
        is_shown = None
        if tiff.has_alpha(page):
            is_shown = values[:, :, -1] > 0
            values = values[:, :, :-1]
        if self._mask:
            is_shown = self._mask.read(box, np.zeros((), self._mask.page.dtype))[:, :, 0] > 0
        if self._palette is not None:
            no_data = tiff.no_data_of(page)
            is_shown = is_shown if no_data is None else values[:, :, 0] != no_data
            values = self._palette[values[:, :, 0]]
        return Window(values, is_shown)

    def overview(self, downsample: int) -> Raster:
        least_width = self.size[0] / (downsample * _LEVEL_TOLERANCE)
        levels = [self, *(each for each in self._overviews if each.size[0] >= least_width)]
        return min(levels, key=lambda level: level.size)

    def column_width(self, side: int) -> int:
        return self._segments.column_width(side)

    @cached_property
    def _segments(self) -> Segments:
        return Segments(self.family.full, self.stream, self.max_pixels)

    @cached_property
    def _mask(self) -> Segments | None:
        for page in self.family.masks:
            if (page.imagewidth, page.imagelength) == self.size:
                return Segments(page, self.stream, self.max_pixels)
        return None

    @cached_property
    def _overviews(self) -> Sequence["TiffRaster"]:
        families = (PageFamily(page, masks=self.family.masks) for page in self.family.overviews)
        return [TiffRaster(each, self.stream, self.max_pixels, self) for each in families]

    @cached_property
    def _palette(self) -> Array | None:
        page = self.family.full
        if page.photometric != PHOTOMETRIC.PALETTE:
            return None
        colours: Array = (page.colormap.T >> 8).astype(np.uint8)
        return colours

    @cached_property
    def _stated_style(self) -> Style:
        """The style as far as the file's tags give it."""
        if self.parent:
            return self.parent._stated_style
        page = self.family.full
        return Style(
            is_rgb=page.photometric != PHOTOMETRIC.MINISBLACK,
            no_data=tiff.no_data_of(page) if self._palette is None else None,
            is_map=page.is_geotiff,
            is_slide=tiff.is_slide(page),
        )

    def _sample(self) -> Array:
        """(pixels, bands), from segments all over the picture. Every task draws the same ones."""
        segments = self._segments
        width, height = self.size
        count = segments.across * segments.down
        parts = []
        for number in np.sort(generator(0, "range").permutation(count)[:_SAMPLED_SEGMENTS]):
            row, column = divmod(int(number), segments.across)
            left = column * segments.width
            top = row * segments.height
            box = left, top, min(left + segments.width, width), min(top + segments.height, height)
            values = self.pixels(box).values
            pixels = values.reshape(-1, values.shape[2])
            parts.append(pixels[:: 1 + len(pixels) // _SAMPLED_PIXELS])
        return np.concatenate(parts)

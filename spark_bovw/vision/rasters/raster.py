"""A raster: one picture, of which any window can be read without the rest."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from spark_bovw.common.types import Array, Mask
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import Size
from spark_bovw.vision.tiles import Box

_BLOCK = 2048  # A window that is to be reduced is read in squares of about so many pixels a side.
_AVERAGED = (np.uint8, np.uint16, np.int16, np.float32, np.float64)  # the types that OpenCV takes


@dataclass(frozen=True, kw_only=True)
class Style:
    """What a raster's values mean."""

    is_rgb: bool = False
    """Whether its first three bands are red, green and blue."""
    no_data: float | None = None
    extremes: Array | None = None
    """(2, bands): the lowest and highest values of the whole raster, if it is over 8 bits deep."""
    is_map: bool = False
    is_slide: bool = False


@dataclass(frozen=True)
class Window:
    values: Array
    """(height, width, bands)"""
    is_shown: Mask | None = None
    """(height, width): false where a mask or transparency hides the pixel."""


class Raster(ABC):
    @property
    @abstractmethod
    def size(self) -> Size: ...

    @property
    @abstractmethod
    def style(self) -> Style: ...

    @abstractmethod
    def pixels(self, box: Box) -> Window:
        """Read a box that lies inside the raster, at full resolution."""

    def overview(self, downsample: int) -> "Raster":
        """The smallest stored copy that is at most so many times coarser."""
        return self

    def column_width(self, side: int) -> int:
        """Windows of this side are quickest to read row by row, in columns this wide."""
        return self.size[0]

    def window(self, box: Box, downsample: int = 1) -> Window:
        """Read a box, which is given at full resolution, and reduce it by this factor."""
        left, top, right, bottom = box
        width, height = self.size
        if not (left < right <= width and top < bottom <= height):
            detail = f"the tile lies outside the image, which has {width} x {height} pixels"
            raise UnreadableImageError("missing", detail)
        if downsample == 1:
            return self.pixels(box)
        level = self.overview(downsample)
        columns = _blocks(left, right, downsample, level.size[0] / width)
        rows = _blocks(top, bottom, downsample, level.size[1] / height)
        return _joined([[_reduced(level, across, down) for across in columns] for down in rows])


@dataclass(frozen=True)
class HeldRaster(Raster):
    """A raster that has been decoded whole."""

    whole: Window
    whole_style: Style

    @property
    def size(self) -> Size:
        height, width, _ = self.whole.values.shape
        return width, height

    @property
    def style(self) -> Style:
        return self.whole_style

    def pixels(self, box: Box) -> Window:
        left, top, right, bottom = box
        is_shown = self.whole.is_shown
        return Window(
            self.whole.values[top:bottom, left:right],
            None if is_shown is None else is_shown[top:bottom, left:right],
        )


@dataclass(frozen=True)
class _Span:
    """A range of a level's pixels along one axis, and the length that it is reduced to."""

    start: int
    end: int
    length: int


def _blocks(start: int, end: int, downsample: int, scale: float) -> list[_Span]:
    """`scale` is the level's size over the full size."""
    length = max(1, round((end - start) / downsample))
    step = max(1, int(_BLOCK / (downsample * scale)))
    spans = []
    for first, last in pairwise([*range(0, length, step), length]):
        level_start = int((start + first * (end - start) / length) * scale)
        level_end = int((start + last * (end - start) / length) * scale)
        spans.append(_Span(level_start, max(level_end, level_start + 1), last - first))
    return spans


def _reduced(level: Raster, across: _Span, down: _Span) -> Window:
    """Average the pixels; or pick some, where the mark for no data would spoil an average."""
    window = level.pixels((across.start, down.start, across.end, down.end))
    values = window.values
    rows = ((np.arange(down.length) + 0.5) * values.shape[0] / down.length).astype(int)
    columns = ((np.arange(across.length) + 0.5) * values.shape[1] / across.length).astype(int)
    picked = np.ix_(rows, columns)
    is_shown = None if window.is_shown is None else window.is_shown[picked]
    no_data = level.style.no_data
    if values.dtype not in _AVERAGED or (no_data and (values == no_data).any()):
        return Window(values[picked], is_shown)
    bands = [
        cv2.resize(values[:, :, band], (across.length, down.length), interpolation=cv2.INTER_AREA)
        for band in range(values.shape[2])
    ]
    return Window(np.dstack(bands), is_shown)


def _joined(blocks: list[list[Window]]) -> Window:
    values = np.vstack([np.hstack([block.values for block in row]) for row in blocks])
    masks = [[block.is_shown for block in row if block.is_shown is not None] for row in blocks]
    return Window(values, np.block(masks) if masks[0] else None)

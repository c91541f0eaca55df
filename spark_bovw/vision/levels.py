"""From any number of bands, of any depth, to 8 bits of grey or colour."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from spark_bovw.common.types import Array, Mask
from spark_bovw.errors import UnreadableImageError

ADJUSTED = "is_adjusted"
"""The key in an image's `info` that says that the plain rules would have left little to see.

It then has its own range of values, or is a later frame. See `index.chunks` for why that matters.
"""

EXTREMES = "scene_extremes"
"""The key under which a tile's file has the result of `band_extremes` for its scene."""

_DEPTHS = [2.0**bits - 1 for bits in range(8, 17, 2)]
_NO_DATA = (-9999, -32768, -32767, -99999)  # as maps mark it, also without saying so
_HUGE = 1e30  # Such values mark no data, unless more than `_MOST_MARKS` different ones occur.
_MOST_MARKS = 8
_PADDING_GAP = 8  # times the span of the other values
_OVERSHOOT = 0.1  # of a float image's range, at either end
# Shares of a standard range.
_FAINT = 1 / 16
_DIM = 1 / 4
_DIM_QUANTITY = 1 / 2


class Levels(NamedTuple):
    bands: tuple[int, ...] | None = None
    """The bands to use, counted from 1."""
    range: tuple[float, float] | None = None

    @property
    def text(self) -> str:
        return json.dumps(self)

    def chosen(self, values: Array) -> Array:
        """The named bands of (height, width, bands) values."""
        if self.bands is None:
            return values
        if max(self.bands) > values.shape[2]:
            detail = f"image.bands names band {max(self.bands)}, and it has {values.shape[2]}"
            raise UnreadableImageError("missing_band", detail)
        return values[:, :, np.subtract(self.bands, 1)]

    def picture(
        self,
        values: Array,
        no_data: float | None = None,
        *,
        is_measured: bool = False,
        extremes: Array | None = None,
    ) -> Image.Image:
        """Convert to 8 bits. Three bands give colour, and others are averaged. No data is black.

        `is_measured` says that integers are quantities, as floats are, and not a camera's levels.
        The `extremes` of a larger scene choose the range in the place of these values.
        """
        values = self.chosen(values)
        is_known = _is_known(values, no_data)
        if values.dtype == np.uint8:
            scale = _Scale(0, 255)
        elif self.range:
            scale = _Scale(*self.range)
        elif extremes is not None:
            ends = self.chosen(extremes[None])[:, :, : values.shape[2]]
            is_float = values.dtype.kind == "f"
            scale = _scale_of_extremes(ends, float(ends.min()), float(ends.max()), is_float)
        else:
            scale = _scale_of(values[is_known], is_measured or values.dtype.kind == "f")
        if not _fits_float32(scale):
            values = np.clip(values.astype(np.float64), scale.black, scale.white)
            values = (values - scale.black) / (scale.white - scale.black)
            scale = _Scale(0, 1, is_adjusted=True)
        image = _scaled(values, is_known, scale.black, scale.white)
        image.info[ADJUSTED] = scale.is_adjusted
        return image


def band_extremes(pixels: Array, no_data: float | None) -> Array:
    """(2, bands): the lowest and highest of (pixels, bands) values, without padding or outliers."""
    extremes = np.zeros((2, pixels.shape[1]), pixels.dtype)
    for band, values in enumerate(pixels.T):
        known = values[_is_known(values, no_data)]
        if known.size:
            extremes[:, band] = _extremes(_without_padding(known, *_extremes(known)))
    return extremes


class _Scale(NamedTuple):
    black: float
    white: float
    is_adjusted: bool = False


def _scaled(values: Array, is_known: Mask, low: float, high: float) -> Image.Image:
    if values.shape[2] == 3 and (low, high) == (0, 65535) and values.dtype == np.uint16:
        return Image.fromarray((values * is_known >> 8).astype(np.uint8))  # as Pillow does
    with np.errstate(over="ignore"):  # A stray value may be past float32, and is then clipped.
        shifted = np.where(is_known, values - np.float32(low), 0).astype(np.float32)
        scaled = np.clip(shifted * (255 / (high - low or 1)), 0, 255)
    if values.shape[2] != 3:
        scaled = scaled.sum(axis=2) / is_known.sum(axis=2, dtype=np.float32).clip(1)
    return Image.fromarray(np.rint(scaled).astype(np.uint8))


def _fits_float32(scale: _Scale) -> bool:
    """Whether float32 can tell 256 levels apart in this range."""
    span = scale.white - scale.black
    size = max(abs(scale.black), abs(scale.white))
    return span == 0 or (size < _HUGE and span > max(1 / _HUGE, size / 2**16))


def _is_known(values: Array, no_data: float | None) -> Mask:
    is_known: Mask = np.isfinite(values)
    if values.dtype.kind == "f" and values.itemsize > 2:
        is_moderate = np.abs(values) < _HUGE
        huge = values[is_known & ~is_moderate]
        if len(np.unique(huge)) <= _MOST_MARKS:
            is_known = is_moderate
    marks: list[float] = [] if values.dtype.kind == "u" else [*_NO_DATA]
    if no_data is not None:
        marks.append(no_data)
    with np.errstate(over="ignore"):  # float16 cannot hold every mark.
        for mark in marks:
            is_known &= values != mark
    return is_known


def _scale_of(known: Array, is_measured: bool) -> _Scale:
    """Choose the smallest standard range that holds all but outliers, or else the values' own.

    Values that would be dark or faint in the standard range get their own too.
    """
    if not known.size:
        return _Scale(0, 1)
    low, high = _extremes(known)
    inner = _without_padding(known, low, high)
    if inner.size < known.size:
        return _scale_of_extremes(inner, *_extremes(inner), is_measured)._replace(is_adjusted=True)
    return _scale_of_extremes(known, low, high, is_measured)


def _scale_of_extremes(known: Array, low: float, high: float, is_measured: bool) -> _Scale:
    is_float = known.dtype.kind == "f"
    span = high - low
    for top in [1.0, *_DEPTHS] if is_float else _DEPTHS:
        reach = _OVERSHOOT * top if is_float else 0
        if low < -reach or high > top + reach:
            continue
        if span == 0:
            return _Scale(0, top)
        is_faint = span < _FAINT * top
        if is_faint and is_float and top > 1:
            return _Scale(low, high)
        if top == 1:
            is_dim = span < _DIM * top
        elif is_measured:
            is_dim = span < _DIM_QUANTITY * top
        else:
            is_dim = high < _DIM * top
        return _Scale(low, high, is_adjusted=True) if is_faint or is_dim else _Scale(0, top)
    return _Scale(low, high)


def _without_padding(known: Array, low: float, high: float) -> Array:
    """Drop the lowest and the highest value, where it lies alone and far from all the others."""
    is_between = (known > low) & (known < high)
    first = float(known.min(where=is_between, initial=known.max()))
    last = float(known.max(where=is_between, initial=known.min()))
    reach = _PADDING_GAP * (last - first)
    if reach <= 0 or max(first - low, high - last) <= reach:
        return known
    inner: Array = known[(known >= first - reach) & (known <= last + reach)]
    return inner if len(np.unique(inner)) > _MOST_MARKS else known  # A few values are a drawing.


def _extremes(known: Array) -> tuple[float, float]:
    low, high = float(known.min()), float(known.max())
    if known.dtype.kind != "f" and low >= 0 and high <= _DEPTHS[-1]:
        is_hot = known == _DEPTHS[-1]  # A few dead pixels of a camera that has fewer bits.
        return low, float(known[~is_hot].max()) if is_hot.mean() < 0.01 else high
    first, last = np.quantile(known.astype(np.float64), (0.01, 0.99))
    near = known[(known >= 2 * first - last) & (known <= 2 * last - first)]
    return (float(near.min()), float(near.max())) if last > first else (low, high)

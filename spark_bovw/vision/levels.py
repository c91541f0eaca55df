"""From any number of bands, of any depth, to 8 bits of grey or colour."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image

from spark_bovw.common.types import Array, Mask
from spark_bovw.errors import UnreadableImageError

_DEPTHS = [2.0**bits - 1 for bits in range(8, 17, 2)]
_NO_DATA = (-9999, -32768, -32767, -99999)  # as maps mark it, also without saying so
_HUGE = 1e30
_OVERSHOOT = 0.1  # of a float image's range, at either end
_LEAST_SPAN = 1 / 16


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

    def picture(self, values: Array, no_data: float | None = None) -> Image.Image:
        """Convert to 8 bits. Three bands give colour, and others are averaged. No data is black."""
        values = self.chosen(values)
        is_known = _is_known(values, no_data)
        low, high = (0, 255) if values.dtype == np.uint8 else self.range or _range(values[is_known])
        if values.shape[2] == 3 and (low, high) == (0, 65535) and values.dtype == np.uint16:
            return Image.fromarray((values * is_known >> 8).astype(np.uint8))  # as Pillow does
        shifted = np.where(is_known, values - np.float32(low), 0).astype(np.float32)
        scaled = np.clip(shifted * (255 / (high - low or 1)), 0, 255)
        if values.shape[2] != 3:
            scaled = scaled.sum(axis=2) / is_known.sum(axis=2, dtype=np.float32).clip(1)
        return Image.fromarray(np.rint(scaled).astype(np.uint8))


def _is_known(values: Array, no_data: float | None) -> Mask:
    is_known: Mask = (
        np.abs(values) < _HUGE if values.dtype.kind == "f" else np.ones_like(values, bool)
    )
    for mark in (*_NO_DATA * (values.dtype.kind != "u"), *[no_data] * (no_data is not None)):
        is_known &= values != mark
    return is_known


def _range(known: Array) -> tuple[float, float]:
    """Return the smallest standard range that holds all but outliers, or else the values' own."""
    if not known.size:
        return 0, 1
    is_float = known.dtype.kind == "f"
    low, high = _extremes(known)
    for top in [1.0] * is_float + _DEPTHS:
        reach = _OVERSHOOT * top * is_float
        if -reach <= low and high <= top + reach:
            is_faint = is_float and 0 < high - low < _LEAST_SPAN * top and top > 1
            return (low, high) if is_faint else (0, top)
    return low, high


def _extremes(known: Array) -> tuple[float, float]:
    low, high = float(known.min()), float(known.max())
    if known.dtype.kind != "f" and low >= 0 and high <= _DEPTHS[-1]:
        is_hot = known == _DEPTHS[-1]  # A few dead pixels of a camera that has fewer bits.
        return low, float(known[~is_hot].max()) if is_hot.mean() < 0.01 else high
    first, last = np.quantile(known.astype(np.float64), (0.01, 0.99))
    near = known[(known >= 2 * first - last) & (known <= 2 * last - first)]
    return (float(near.min()), float(near.max())) if last > first else (low, high)

"""A window as the bytes of an image file, which the rest of the product reads like any other."""

import io
import json

import numpy as np

from spark_bovw.common.types import Array
from spark_bovw.vision.levels import EXTREMES
from spark_bovw.vision.rasters.raster import Style, Window

_GLASS_STEP = 4  # Every so many pixels of a slide's tile are looked at.
_STAINED = 20  # levels between a pixel's brightest and darkest band
_DARK = 180
_LEAST_TISSUE = 0.002  # of a tile's pixels


def is_blank(window: Window, style: Style) -> bool:
    """Whether the window has no data at all, or shows only a slide's bare glass."""
    values = window.values
    if window.is_shown is not None and not window.is_shown.any():
        return True
    if style.is_slide and values.dtype == np.uint8:
        some = values[::_GLASS_STEP, ::_GLASS_STEP]
        is_tissue = (np.ptp(some, axis=2) >= _STAINED) | (some.max(axis=2) < _DARK)
        return bool(is_tissue.mean() < _LEAST_TISSUE)
    mark = 0 if style.no_data is None and style.is_map else style.no_data
    return _are_missing(values[0, 0], mark) and _are_missing(values, mark)


def _are_missing(values: Array, mark: float | None) -> bool:
    return bool((np.isnan(values) | (values == mark)).all())


def as_file(window: Window, style: Style) -> bytes:
    """Store the values with no loss and no compression. Hidden pixels become no data, or black."""
    values = window.values
    if window.is_shown is not None and not window.is_shown.all():
        values = np.where(window.is_shown[:, :, None], values, fill_value(style, values))
    height, width, bands = values.shape
    if values.dtype == np.uint8 and bands in (1, 3):
        return b"P%d %d %d 255\n" % (5 if bands == 1 else 6, width, height) + values.tobytes()
    return _as_tiff(values, style)


def fill_value(style: Style, like: Array) -> Array:
    """The value for pixels that the file does not hold."""
    if style.is_slide and like.dtype == np.uint8:
        return np.array(255, np.uint8)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.array(style.no_data or 0).astype(like.dtype)


def _as_tiff(values: Array, style: Style) -> bytes:
    from tifffile import imwrite

    from spark_bovw.vision.tiff import NO_DATA

    bands = values.shape[2]
    colours = 3 if style.is_rgb else 1
    notes = {} if style.extremes is None else {EXTREMES: style.extremes.tolist()}
    file = io.BytesIO()
    imwrite(
        file,
        values[:, :, 0] if bands == 1 else values,
        photometric="rgb" if style.is_rgb else "minisblack",
        planarconfig=None if bands == 1 else "contig",
        extrasamples=["unspecified"] * (bands - colours) or None,
        description=json.dumps(notes),
        metadata=None,
        software="",
        extratags=[] if style.no_data is None else [(NO_DATA, "s", 0, repr(style.no_data), True)],
    )
    return file.getvalue()

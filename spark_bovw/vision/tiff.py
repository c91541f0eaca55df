"""TIFF as instruments and maps write it, through tifffile. Ordinary ones are left to Pillow."""

import json
import logging
from contextlib import suppress
from itertools import islice

import numpy as np
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffFileError, TiffPage

from spark_bovw.common.types import Array
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.levels import EXTREMES, Levels

_DNG_VERSION = 50706
NO_DATA = 42113
_MOST_PAGES = 256
_PLAIN_VALUES = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # We report its faults ourselves.


def refuse_raw(first: TiffPage) -> None:
    """Refuse a camera's raw file, which is undeveloped."""
    is_thumbnail = first.is_reduced and first.subifds
    if _DNG_VERSION in first.tags or first.photometric in _RAW or is_thumbnail:
        raise UnreadableImageError("unsupported", "camera raw; develop it to TIFF or JPEG first")


def is_slide(page: TiffPage) -> bool:
    """Whether it comes from a scanner of Aperio, Hamamatsu, Leica, Roche, Philips or Akoya."""
    makers = (page.is_svs, page.is_ndpi, page.is_scn, page.is_bif, page.is_philips, page.is_qpi)
    return any(makers)


def no_data_of(page: TiffPage) -> float | None:
    stated = page.tags.valueof(NO_DATA)
    return float(stated) if stated else None


def first_pages(file: TiffFile) -> list[TiffPage]:
    """Return the pages that are no thumbnails or masks. Of a slide, that is the first alone."""
    first = file.pages.first
    refuse_raw(first)
    if is_slide(first):
        return [first]
    pages = []
    with suppress(TiffFileError):  # A damaged later page spoils no pixel of the first.
        for each in islice(file.pages, _MOST_PAGES):
            page = each.aspage()
            if not (page.is_reduced or page.is_mask):
                pages.append(page)
    return pages or [first]


def is_scientific(page: TiffPage, levels: Levels) -> bool:
    grey_bands = 2 if has_alpha(page) else 1
    usual_bands = 4 if page.photometric == PHOTOMETRIC.RGB else grey_bands
    is_unusual = page.bitspersample > 8 or page.sampleformat != 1 or levels.bands is not None
    return page.photometric in _PLAIN_VALUES and (is_unusual or page.samplesperpixel > usual_bands)


def picture(page: TiffPage, levels: Levels) -> Image.Image:
    """Decode a page to 8 bits, with its orientation and transparency."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # of a volume, the first slice
    values = np.moveaxis(planes, 0, -1).reshape(*planes.shape[1:3], -1)
    values = values.astype(np.uint8) * 255 if values.dtype == bool else values
    if values.dtype.kind not in "uif":
        raise UnreadableImageError("unsupported", f"the TIFF holds {values.dtype} values")
    alpha = None
    if levels.bands is None:
        count = 3 if page.photometric == PHOTOMETRIC.RGB else None
        if has_alpha(page):
            alpha = values[:, :, -1:]
            values = values[:, :, :-1]
        values = values[:, :, :count]
    image = levels.picture(values, no_data_of(page), extremes=_extremes_of_scene(page))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        image = image.point(lambda level: 255 - level)
    if alpha is not None:
        image.putalpha(Levels(range=(0, float(alpha.max()))).picture(alpha))
    if profile := page.tags.valueof("InterColorProfile"):
        image.info["icc_profile"] = profile
    image.getexif()[ExifTags.Base.Orientation] = page.tags.valueof("Orientation", 1)
    return image


def _extremes_of_scene(page: TiffPage) -> Array | None:
    """A tile that we cut from a deep scene says what range of values the whole scene has."""
    if not page.description.startswith(f'{{"{EXTREMES}"'):
        return None
    return np.array(json.loads(page.description)[EXTREMES], page.dtype)


def has_alpha(page: TiffPage) -> bool:
    colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    return page.samplesperpixel == colours + 1 and any(e in _ALPHA for e in page.extrasamples)

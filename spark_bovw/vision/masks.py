"""Whether a picture is a segmentation mask: a few plain areas, and nothing in between."""

import math

import numpy as np
from PIL import Image

from spark_bovw.common.types import Array

_ROWS = 256
_COLOURS = 64
_RINGING = 24  # grey levels; what JPEG adds beside a sharp edge


def looks_like_mask(image: Image.Image) -> bool:
    """Test an image in mode L or RGB. A mask may number its areas, or colour them."""
    pixels = _some_rows(image)
    codes = pixels.astype(np.int32) @ 256 ** np.arange(pixels.shape[2])
    _, counts = np.unique(codes, return_counts=True)
    has_few_colours = np.sort(counts)[-_COLOURS:].sum() >= 0.99 * codes.size
    return bool(has_few_colours and _plain_share(codes) >= 0.92) or is_white_on_black(image)


def is_white_on_black(image: Image.Image) -> bool:
    """Test for the commonest kind of mask, whose edges may have been smoothed or compressed."""
    grey = _some_rows(image).max(axis=2)
    is_black = grey <= _RINGING
    is_white = grey >= 255 - _RINGING
    is_binary = is_black.mean() >= 0.02 and (is_black | is_white).mean() >= 0.97
    return bool(is_binary and _plain_share(grey) >= 0.75 and np.median(grey[is_black]) == 0)


def _some_rows(image: Image.Image) -> Array:
    step = math.ceil(image.height / _ROWS)
    return np.atleast_3d(np.asarray(image))[::step]


def _plain_share(values: Array) -> float:
    """Return the share of the pixels that equal their left neighbour."""
    return 1 - np.count_nonzero(values[:, 1:] != values[:, :-1]) / values.size

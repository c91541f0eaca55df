"""A few numbers that show whether a picture is blurred, badly exposed, blank or noisy."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from spark_bovw.common.types import Array, Floats

NAMES = ("highlights", "shadows", "contrast", "sharpness", "grain")

_REACH = 4  # pixels, over which the coarse difference is taken
_WHITE_NOISE = 3**0.5  # In white noise, second differences are this many times the first ones.
_ALONG_STRIPES = 1 / 50  # of the steepest slope
_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
_GREYS = np.arange(256)


def statistics(image: Image.Image) -> bytes:
    """Measure a grey picture. Return float32 bytes in the order of `NAMES`.

    `highlights` is the grey level that 1% of the pixels exceed, and `shadows` is how far below
    white the darkest 5% reach. `contrast` is the deviation. `sharpness` sets second differences
    against coarse first ones, along the axis where that gives less, and so does not depend on the
    contrast. `grain` is how rough even the smoothest quarter is, less what its texture explains.
    """
    grey = np.asarray(image)
    shares = _shares(grey)
    darkest, lightest = np.searchsorted(shares.cumsum(), (0.05, 0.99))
    contrast = np.sqrt(shares @ (_GREYS - shares @ _GREYS) ** 2)
    sharpness = 1.0
    grain = 0.0
    if min(grey.shape) > _REACH:
        # Every other line is enough.
        second, coarse = _differences(grey[::2])
        second_down, coarse_down = _differences(cv2.transpose(grey)[::2])
        sharpness = min(_sharpness(second, coarse), _sharpness(second_down, coarse_down))
        grain = max(0, 2 * _quartile(second) - _WHITE_NOISE * _quartile(coarse))
    return np.array([lightest, 255 - darkest, contrast, sharpness, grain], np.float32).tobytes()


def edge_width(image: Image.Image) -> float:
    """Return a grey picture's contrast over its steepest slope, in the direction that gives most.

    It grows with any blur, also where `sharpness` is lost in the rounding to grey levels or in a
    JPEG's blocks. It is 0 for a picture that is too small or too even to tell.
    """
    if min(image.size) <= 2 * _REACH:
        return 0.0
    grey = np.asarray(image, np.float32)
    half = cv2.resize(grey, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    smooth = cv2.blur(half, (2, 2))
    slopes = []
    for down, across in _DIRECTIONS:
        steepest = np.abs(_changes(smooth, 2 * down, 2 * across)).max()
        # Smoothing hides a fine texture, which shows as well as an edge that a picture is sharp.
        texture = _REACH * _changes(grey, down, across)[::4].std()
        slopes.append(float(max(steepest, texture) / np.hypot(down, across)))
    # Along stripes nothing changes, and that is no blur.
    changing = [slope for slope in slopes if slope > _ALONG_STRIPES * max(slopes)]
    return round(float(smooth.std()) / min(changing), 4) if changing else 0.0


def _changes(values: Array, down: int, across: int) -> Array:
    """The differences between pixels that lie so far apart. Only `across` may be negative."""
    if across < 0:
        return _changes(values[:, ::-1], down, -across)
    height, width = values.shape
    changes: Array = values[down:, across:] - values[: height - down, : width - across]
    return changes


def _differences(lines: Array) -> tuple[Array, Array]:
    """The sizes of the second differences along each line, and of the coarse first ones."""
    second = cv2.convertScaleAbs(cv2.Sobel(lines, cv2.CV_16S, 2, 0, ksize=1))
    return second, cv2.absdiff(lines[:, _REACH:], lines[:, :-_REACH])


def _sharpness(second: Array, coarse: Array) -> float:
    """Return the ratio of second to coarse differences; or 1, sharp, if nothing changes."""
    changes = float(cv2.norm(coarse))
    return float(cv2.norm(second)) / changes if changes else 1.0


def _shares(values: Array) -> Floats:
    shares: Floats = cv2.calcHist([values], [0], None, [256], [0, 256]).ravel() / values.size
    return shares


def _quartile(values: Array) -> float:
    """Return the lower quartile, interpolated as if each integer stood for all that round to it."""
    return float(np.interp(0.25, np.append(0, _shares(values[::2]).cumsum()), np.arange(257) - 0.5))


def as_statistics(stored: Sequence[bytes]) -> Floats:
    """(images, `NAMES`)."""
    return np.frombuffer(b"".join(stored), np.float32).reshape(-1, len(NAMES))

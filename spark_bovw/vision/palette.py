"""A few bytes that are nearly equal for an image and its copies, however mirrored and tilted.

They are two histograms of the image's middle: of brightness against the strength of edges, and of
colour. Neither depends on where in the image a pixel lies. Many pictures have similar histograms,
so a palette can only propose pairs.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from spark_bovw.common.types import Floats
from spark_bovw.vision.decode import decode
from spark_bovw.vision.levels import Levels

_SIDE = 64
_DECODED = 4 * _SIDE, 4 * _SIDE  # A JPEG decoder's own reduction would alter the edges' strength.
_RADII = np.hypot(*(np.indices((_SIDE, _SIDE)) - (_SIDE - 1) / 2)).ravel() / (_SIDE / 2)
_WEIGHTS = np.maximum(0, 1 - np.square(_RADII / 0.95))  # Tilting leaves the corners empty.
_WEIGHTS = (_WEIGHTS / _WEIGHTS.sum()).astype(np.float32)
# The bins' centres. The values are square roots, of levels relative to the mean brightness.
_BRIGHTNESS = np.linspace(0.3, 1.5, 10, dtype=np.float32)
_EDGES = np.linspace(0.05, 0.55, 4, dtype=np.float32)
_CHROMA = np.linspace(-0.6, 0.8, 7, dtype=np.float32)
_LENGTH = len(_BRIGHTNESS) * len(_EDGES) + len(_CHROMA) ** 2


def palette(data: bytes, max_pixels: int, levels: Levels) -> bytes:
    image = decode(
        data,
        colour=True,
        needed=lambda _: _DECODED,
        max_pixels=max_pixels,
        levels=levels,
        srgb=True,
    ).image
    small = image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, reducing_gap=4)
    colours = np.asarray(small.convert("RGB"), np.float32)
    colours = colours.transpose(2, 0, 1).copy()
    colours /= 1 + colours.mean(axis=0).ravel() @ _WEIGHTS
    grey = colours.mean(axis=0)
    edges = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 8
    red, green, blue = colours
    texture = _histogram(_votes(grey, _BRIGHTNESS), _votes(edges, _EDGES))
    colour = _histogram(_votes(red - green, _CHROMA), _votes(green - blue, _CHROMA))
    return bytes(np.rint(255 * np.sqrt(np.append(texture, colour))).astype(np.uint8))


def palette_rows(palettes: Sequence[bytes]) -> Floats:
    return np.frombuffer(b"".join(palettes), np.uint8).reshape(-1, _LENGTH).astype(np.float32)


def _votes(values: Floats, centres: Floats) -> Floats:
    """(bins, pixels): each value's signed square root, shared between the two nearest bins."""
    roots = np.clip(np.sign(values) * np.sqrt(np.abs(values)), centres[0], centres[-1])
    gaps = np.abs(roots.ravel() - centres[:, None]) / (centres[1] - centres[0])
    votes: Floats = np.maximum(0, 1 - gaps)
    return votes


def _histogram(first: Floats, second: Floats) -> Floats:
    shares: Floats = (first * _WEIGHTS) @ second.T
    return shares

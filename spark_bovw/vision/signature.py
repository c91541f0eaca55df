"""A few bytes that are nearly equal for an image and its mirrored, turned or tiny copies.

Visual words change when an image is mirrored or shrunk to a thumbnail, but its lowest frequencies
do not. Mirroring only flips the sign of the odd ones, and a quarter turn also swaps the two axes.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from spark_bovw.common.types import Floats
from spark_bovw.vision.decode import Decoded, Size, decode
from spark_bovw.vision.levels import Levels

_SIDE = 32
_FREQUENCIES = 10
_GLANCE = 300  # pixels, which still show whether an image is blurred
_DOWN, _ACROSS = np.indices((_FREQUENCIES, _FREQUENCIES))
_KEEPS_SIGN = (_DOWN % 2 == 0) & (_ACROSS % 2 == 0)
_WEIGHTS = np.hypot(_DOWN, _ACROSS)  # A photo's amplitudes fall with frequency; this evens them.


def glance(data: bytes, max_pixels: int, levels: Levels) -> Decoded:
    """A quick decode in grey. Its longer side has under twice `_GLANCE` pixels."""

    def needed(size: Size) -> Size:
        return max(1, size[0] * _GLANCE // max(size)), max(1, size[1] * _GLANCE // max(size))

    found = decode(data, colour=False, needed=needed, max_pixels=max_pixels, levels=levels)
    grey = found.image if found.image.mode == "L" else found.image.convert("L")
    times = max(grey.size) // _GLANCE
    return found._replace(image=grey.reduce(times) if times > 1 else grey)


def signature(grey: Image.Image) -> bytes:
    small = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, None, 1.0), "f")
    amplitudes = cv2.dct(small)[:_FREQUENCIES, :_FREQUENCIES] * _WEIGHTS
    roots = np.sqrt(np.abs(amplitudes))
    values = np.where(_KEEPS_SIGN, np.sign(amplitudes) * roots, roots - roots[~_KEEPS_SIGN].mean())
    gaps = np.abs(values - values.T)[_DOWN < _ACROSS]
    both = np.append((values + values.T)[_DOWN <= _ACROSS], gaps - gaps.mean())
    return bytes(np.rint(127 * both / max(np.abs(both).max(), 1e-6)).astype(np.int8))


def as_rows(signatures: Sequence[bytes]) -> Floats:
    values = np.frombuffer(b"".join(signatures), np.int8)
    return values.reshape(-1, _FREQUENCIES**2).astype(np.float32)

"""A colour for each class, the same in a map's file and on its page."""

import colorsys

import numpy as np

from spark_bovw.common.types import Array

_FIRST = ("1f77d0", "f07f12", "1fa363", "d6336c", "8e5bd0", "e0c020", "1cb8c8", "8c564b")
_GOLDEN = 0.618  # Steps of this share of the colour circle keep any number of hues far apart.


def class_colours(count: int) -> Array:
    """(count, 3) bytes of red, green and blue."""
    colours = [tuple(bytes.fromhex(each)) for each in _FIRST]
    for number in range(len(colours), count):
        shares = colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.45 + 0.2 * (number % 3), 0.9)
        colours.append(tuple(round(255 * share) for share in shares))
    return np.array(colours[:count], np.uint8).reshape(-1, 3)

"""The squares into which a large image is cut, each of which is described on its own."""

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import Size

MAX_TILES = 400  # All their descriptors are in memory at once.
TOO_MANY = "too_many_tiles"
_OVERLAP = 1 / 8  # of the side, at least

Box = tuple[int, int, int, int]
"""Left, top, right and bottom, in pixels."""


def tile_boxes(size: Size, side: int) -> list[Box]:
    """Return the tiles' boxes, which are spread evenly and end at the image's edges."""
    image_width, image_height = size
    across = _tile_count(image_width, side)
    down = _tile_count(image_height, side)
    count = across * down
    if count > MAX_TILES:
        raise UnreadableImageError(
            TOO_MANY, f"it has {count:,} tiles, and the limit is {MAX_TILES}; raise image.tile"
        )
    width, height = min(side, image_width), min(side, image_height)
    lefts = np.linspace(0, image_width - width, across).round().astype(int).tolist()
    tops = np.linspace(0, image_height - height, down).round().astype(int).tolist()
    return [(x, y, x + width, y + height) for y in tops for x in lefts]


def grid_starts(length: int, side: int, step: int) -> list[int]:
    """Where tiles start along one axis, `step` apart. The last is moved back to end at the edge."""
    last = max(0, length - side)
    return [*range(0, last, step), last]


def _tile_count(length: int, side: int) -> int:
    longest_step = side * (1 - _OVERLAP)
    return 1 + max(0, int(np.ceil((length - side) / longest_step)))


def in_image(frames: Floats, box: Box, size: Size) -> Floats:
    """A tile's frames, as fractions of the whole image."""
    left, top, right, bottom = box
    width, height = size
    in_pixels = frames * (right - left, bottom - top, right - left) + (left, top, 0)
    return np.asarray(in_pixels / (width, height, width), np.float32)

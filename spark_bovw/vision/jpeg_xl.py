"""JPEG XL, through imagecodecs."""

import numpy as np
from imagecodecs import jpegxl_decode
from PIL import Image

from spark_bovw.vision.levels import Levels

_CODESTREAM = b"\xff\x0a"
_SIDE_BITS = (9, 13, 18, 30)
_RATIOS = (None, (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1))


def stated_size(data: bytes) -> tuple[int, int]:
    """The width and height in its `SizeHeader`, which imagecodecs does not give before decoding."""
    start = 0 if data.startswith(_CODESTREAM) else _codestream_start(data)
    bits = int.from_bytes(data[start + 2 : start + 14], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    def side() -> int:
        if is_small:
            return 8 * (take(5) + 1)
        return take(_SIDE_BITS[take(2)]) + 1

    is_small = take(1)
    height = side()
    ratio = _RATIOS[take(3)]
    if ratio is None:
        return side(), height
    across, down = ratio
    return height * across // down, height


def picture(data: bytes, levels: Levels) -> Image.Image:
    """Decode a JPEG XL file's first frame, upright and 8 bits deep, with its transparency."""
    values = np.atleast_3d(jpegxl_decode(data, index=0, numthreads=1))
    if levels.bands or values.shape[2] not in (2, 4):
        return levels.picture(values)
    image = levels.picture(values[:, :, :-1])
    alpha = values[:, :, -1:]
    image.putalpha(Levels(range=(0, float(alpha.max()))).picture(alpha))
    return image


def _codestream_start(data: bytes) -> int:
    """Find the codestream in a container. A partial box, `jxlp`, starts with a 4-byte index."""
    place = 0
    while place < len(data):
        size = int.from_bytes(data[place : place + 4])
        kind = data[place + 4 : place + 8]
        header = 8
        if size == 1:
            size = int.from_bytes(data[place + 8 : place + 16])
            header = 16
        if kind == b"jxlc":
            return place + header
        if kind == b"jxlp":
            return place + header + 4
        place += max(size, header)
    raise EOFError("it is truncated before its picture")

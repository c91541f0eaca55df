"""JPEG XL, through imagecodecs."""

import numpy as np
from imagecodecs import jpegxl_decode
from PIL import Image

from spark_bovw.vision.levels import Levels

_CODESTREAM = b"\xff\x0a"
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
        return 8 * (take(5) + 1) if is_small else take((9, 13, 18, 30)[take(2)]) + 1

    is_small = take(1)
    height, ratio = side(), _RATIOS[take(3)]
    return height * ratio[0] // ratio[1] if ratio else side(), height


def picture(data: bytes, levels: Levels) -> Image.Image:
    """Decode a JPEG XL file's first frame, upright and 8 bits deep, with its transparency."""
    values = np.atleast_3d(jpegxl_decode(data, index=0, numthreads=1))
    if levels.bands or values.shape[2] not in (2, 4):
        return levels.picture(values)
    image, alpha = levels.picture(values[:, :, :-1]), values[:, :, -1:]
    image.putalpha(Levels(range=(0, float(alpha.max()))).picture(alpha))
    return image


def _codestream_start(data: bytes) -> int:
    """Find the codestream in a container. A partial box, `jxlp`, starts with a 4-byte index."""
    place = 0
    while place < len(data):
        size, kind, header = int.from_bytes(data[place : place + 4]), data[place + 4 : place + 8], 8
        if size == 1:
            size, header = int.from_bytes(data[place + 8 : place + 16]), 16
        if kind in (b"jxlc", b"jxlp"):
            return place + header + 4 * (kind == b"jxlp")
        place += max(size, header)
    raise EOFError("it is truncated before its picture")

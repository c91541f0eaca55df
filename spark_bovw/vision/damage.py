"""Telling a file that ends early from one that is damaged, or whole."""

import re
from collections.abc import Callable

import numpy as np
from PIL import Image

from spark_bovw.errors import UnreadableImageError

_END = b"\xff\xd9"
_ARITHMETIC = re.compile(rb"\xff[\xc9\xca]\0[\x0b\x11\x14]\x08")  # It may leave out its last zeros.
_FILLER = bytes(range(37, 255, 2)) * 16


def diagnose(kind: str, data: bytes, error: Exception) -> UnreadableImageError:
    if "truncated" in str(error).lower() or _ends_early(kind, data):
        return UnreadableImageError("truncated", f"the {kind} data ends early")
    if isinstance(error, SyntaxError | NotImplementedError):
        return UnreadableImageError("unsupported", f"a form of {kind} that cannot be decoded")
    return UnreadableImageError("corrupt", f"{kind}: {error}")


def is_cut_jpeg(data: bytes, image: Image.Image, decode: Callable[[bytes], Image.Image]) -> bool:
    """Whether the end marker comes too soon, which libjpeg passes over.

    Then bytes before the marker change the picture. A baseline JPEG is tried in that way only if it
    ends in the middle grey that libjpeg fills in.
    """
    corner = np.array(image.getpixel((image.width - 1, image.height - 1)))
    is_suspect = image.info.get("progressive") or {*corner.flat} <= {127, 128}
    if not is_suspect or _ARITHMETIC.search(data):
        return False
    before, _, after = data.rpartition(_END)
    return bool(before) and decode(before + _FILLER + _END + after).tobytes() != image.tobytes()


def _ends_early(kind: str, data: bytes) -> bool:
    match kind:
        case "JPEG":
            return data.rfind(_END) <= data.rfind(b"\xff\xda")  # no end after the last scan
        case "JPEG2000":
            return _END not in data[-64:]
        case "PNG":
            return b"IEND" not in data
        case "GIF":
            return not data.endswith(b"\0;")
        case "WEBP":
            return int.from_bytes(data[4:8], "little") + 8 > len(data)
        case "TIFF":
            return int.from_bytes(data[4:8], "little" if data[:1] == b"I" else "big") >= len(data)
    return False

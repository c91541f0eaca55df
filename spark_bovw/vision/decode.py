"""Bytes to upright 8-bit pixels. Formats are known by their content, never by a file's name."""

import io
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from spark_bovw.common.types import Array
from spark_bovw.errors import UnreadableImageError

MAX_PIXELS = 420_000_000  # The largest pixel-shift cameras make about 404 million.
SIGNATURE_BYTES = 32

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "WEBP": rb"RIFF.{4}WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0",
    "GIF": rb"GIF8[79]a",
    "AVIF": rb".{4}ftyp(.{4})*avi[fs]",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%s>%s)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Size = tuple[int, int]


def image_format(head: bytes) -> str | None:
    """The supported format that a file's first `SIGNATURE_BYTES` announce, if any."""
    match = _SIGNATURE.match(head[:SIGNATURE_BYTES])
    return match.lastgroup if match else None


def unknown_content(head: bytes) -> UnreadableImageError:
    """Why a file that starts with no known signature is of no use."""
    if not head:
        return UnreadableImageError("empty", "the file has no bytes")
    return UnreadableImageError("unsupported", f"the content is none of {', '.join(_SIGNATURES)}")


def decode(
    data: bytes, *, colour: bool, needed: Callable[[Size], Size], max_pixels: int = MAX_PIXELS
) -> Image.Image:
    """The first frame, in mode L or RGB. A JPEG may come out reduced, but not below `needed`."""
    kind = image_format(data)
    if kind is None:
        raise unknown_content(data)
    try:
        with _own_limits():
            image = Image.open(io.BytesIO(data), formats=[kind])
            if image.width * image.height > max_pixels:
                detail = f"{image.width} x {image.height} pixels; the limit is {max_pixels:,}"
                raise UnreadableImageError("oversized", detail)
            image.draft(None if colour else "L", needed(image.size))
            return standard_form(_with_low_bits(image, data), colour=colour)
    except (UnreadableImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise many types on malformed input.
        raise _diagnose(kind, data, error) from error


def standard_form(image: Image.Image, *, colour: bool) -> Image.Image:
    """Upright, 8 bits deep and opaque; grey unless it has colour and `colour` asks for it."""
    image.load()  # The TIFF loader turns the image itself, and removes the tag.
    turn = None
    with suppress(SyntaxError, ValueError, struct.error):  # Bad metadata spoils no pixel.
        turn = _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    if image.mode.startswith(("I", "F")):
        image = _eight_bits(np.asarray(image))
    keeps_colour = colour and Image.getmodebase(image.mode) != "L"
    mode = "RGB" if keeps_colour or image.mode == "LAB" else "L"  # Pillow has no LAB to L.
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != mode:
        image = image.convert(mode)
    return image if turn is None else image.transpose(turn)


def _with_low_bits(image: ImageFile.ImageFile, data: bytes) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, which leaves a 12-bit camera's image black."""
    is_deep = image.mode == "RGB" and any(";16" in str(tile.args) for tile in image.tile)
    if image.format not in ("PNG", "TIFF") or not is_deep or np.asarray(image).max() >= 64:
        return image
    deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return image if deep is None else _eight_bits(deep[:, :, ::-1])


def _eight_bits(deep: Array) -> Image.Image:
    """Scale by the least of 8, 10, 12, 14 or 16 bits that holds the data; stretch anything else."""
    values = np.nan_to_num(deep.astype(np.float32), posinf=0, neginf=0)
    low, high = float(values.min()), float(values.max())
    tops = [1.0] * (deep.dtype.kind == "f") + [2.0**bits - 1 for bits in range(8, 17, 2)]
    if low >= 0 and high <= tops[-1]:
        low, high = 0.0, next(top for top in tops if high <= top)
    return Image.fromarray(np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8))


@contextmanager
def _own_limits() -> Iterator[None]:
    """Lift Pillow's pixel limit, which real cameras exceed, and mute its notes on metadata."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _diagnose(kind: str, data: bytes, error: Exception) -> UnreadableImageError:
    if "truncated" in str(error).lower() or _ends_early(kind, data):
        return UnreadableImageError("truncated", f"the {kind} data ends early")
    if isinstance(error, UnidentifiedImageError):
        return UnreadableImageError("unsupported", f"a form of {kind} that cannot be decoded")
    return UnreadableImageError("corrupt", f"{kind}: {error}")


def _ends_early(kind: str, data: bytes) -> bool:
    match kind:
        case "JPEG":
            return data.rfind(b"\xff\xd9") <= data.rfind(b"\xff\xda")  # no end after the last scan
        case "PNG":
            return b"IEND" not in data
        case "GIF":
            return not data.endswith(b"\0;")
        case "WEBP":
            return int.from_bytes(data[4:8], "little") + 8 > len(data)
        case "TIFF":
            return int.from_bytes(data[4:8], "little" if data[:1] == b"I" else "big") >= len(data)
    return False

"""Bytes to upright 8-bit pixels."""

import io
import re
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image

from spark_bovw.common.sequences import evenly
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.animations import end_of_fade, has_more_frames, is_clear
from spark_bovw.vision.formats import (
    diagnose,
    image_format,
    is_cut_jpeg,
    require_extra,
    unknown_content,
)
from spark_bovw.vision.levels import ADJUSTED, Levels
from spark_bovw.vision.profiles import in_srgb

MAX_PIXELS = 420_000_000  # The largest pixel-shift cameras make about 404 million.

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_QUARTERS = [_UPRIGHT[orientation] for orientation in (5, 6, 7, 8)]
_AS_STORED = Levels()
_FLAT = 2  # grey levels
_NEARLY_WHITE = 224
_MAY_HAVE_FRAMES = ("GIF", "PNG", "WEBP", "AVIF", "HEIC")  # An MPO's other pictures are previews.
_TRIED_PAGES = 16
_guard = threading.Lock()

Size = tuple[int, int]

warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg)ImagePlugin")  # on bad metadata


class Checked(bytes):
    """Bytes that have been decoded before, and so need no second check for truncation."""


class Decoded(NamedTuple):
    image: Image.Image
    size: Size
    """The size of the upright picture at full resolution."""
    stored: Image.Image
    """The image as it was loaded, with its metadata."""
    has_more_frames: bool = False
    """Whether the file has other frames, pages or slices than this one."""
    is_adjusted: bool = False
    """See `levels.ADJUSTED`."""


class _Frame(NamedTuple):
    stored: Image.Image
    pixels: Image.Image
    levels: Levels
    """The levels that are still to be applied to `pixels`."""
    frames: int = 1
    """The file has at least so many frames."""
    full_size: Size | None = None
    """The stored size, if `pixels` may have been reduced."""
    is_later: bool = False


def decode(
    data: bytes,
    *,
    colour: bool,
    needed: Callable[[Size], Size],
    max_pixels: int = MAX_PIXELS,
    levels: Levels = _AS_STORED,
    srgb: bool = False,
) -> Decoded:
    """One frame, in mode L or RGB. A JPEG may come out reduced, but not below `needed`.

    It is the first frame, unless that is blank or the start of a fade.

    With `srgb`, an embedded colour profile is applied. That is for showing and comparing pictures.
    Descriptors see the stored values, which are what every model was trained on.
    """
    if (kind := image_format(data)) is None:
        raise UnreadableImageError(*unknown_content(data).args)
    require_extra(kind)

    def finished(frame: _Frame) -> Decoded:
        profile = frame.stored.info.get("icc_profile") if srgb and not levels.bands else None
        image = standard_form(frame.pixels, colour=colour, levels=frame.levels, profile=profile)
        size = image.size
        if frame.full_size and frame.full_size != frame.stored.size:
            is_turned = upright_turn(frame.stored) in _QUARTERS
            size = frame.full_size[::-1] if is_turned else frame.full_size
        is_adjusted = frame.is_later or image.info.get(ADJUSTED, False)
        return Decoded(image, size, frame.stored, frame.frames > 1, is_adjusted)

    try:
        if kind in _NOT_BY_PILLOW:
            read = partial(_NOT_BY_PILLOW[kind], data, max_pixels, levels)
            return finished(_first_with_content(read))
        draft_mode = None if colour or srgb or levels.bands else "L"
        return finished(_by_pillow(kind, data, max_pixels, levels, draft_mode, needed))
    except (UnreadableImageError, MemoryError):
        raise
    except Exception as error:  # The parsers raise many types on malformed input.
        raise diagnose(kind, data, error) from error


def _by_pillow(
    kind: str,
    data: bytes,
    max_pixels: int,
    levels: Levels,
    draft_mode: str | None,
    needed: Callable[[Size], Size],
) -> _Frame:
    sizes: list[Size] = []

    def loaded(data: bytes, number: int = 0) -> Image.Image:
        image = opened(kind, data)
        if number:
            image.seek(number)
        check_size(*image.size, max_pixels)
        sizes.append(image.size)
        image.draft(draft_mode, needed(image.size))
        image.load()
        return image

    try:
        stored = loaded(data)
    except ValueError as error:
        if "MAX_TEXT" not in str(error):
            raise
        data = _without_notes(data)
        stored = loaded(data)
    if kind == "JPEG" and not isinstance(data, Checked) and is_cut_jpeg(data, stored, loaded):
        raise UnreadableImageError("truncated", "the JPEG data ends before its picture does")
    count = 2 if kind in _MAY_HAVE_FRAMES and has_more_frames(opened(kind, data)) else 1
    may_fade_in = count > 1 and not is_clear(stored)
    number = end_of_fade(opened(kind, data)) if may_fade_in else 0
    if number:
        later = loaded(data, number)
        return _Frame(later, later, levels, count, is_later=True)
    if deep := _deep_colour(stored, data, levels):
        return _Frame(stored, deep, _AS_STORED, count, sizes[0])
    return _Frame(stored, stored, levels, count, sizes[0])


def _first_with_content(read: Callable[[int], _Frame]) -> _Frame:
    """Read the first page or slice. If it is blank, try a few from all through the file."""
    first = read(0)
    if first.frames == 1 or not _is_blank(first):
        return first
    for number in evenly(range(1, first.frames), _TRIED_PAGES):
        try:
            page = read(number)
        except (UnreadableImageError, OSError, ValueError, RuntimeError):  # The first will do.
            break
        if not _is_blank(page):
            return page._replace(is_later=True)
    return first


def _is_blank(frame: _Frame) -> bool:
    return _is_uniform(standard_form(frame.pixels, colour=True, levels=frame.levels))


def standard_form(
    image: Image.Image, *, colour: bool, levels: Levels = _AS_STORED, profile: bytes | None = None
) -> Image.Image:
    """Upright, 8 bits deep and opaque; grey unless it has colour and `colour` asks for it.

    If a `profile` is given, the colours are converted from it to sRGB.
    """
    image.load()  # The TIFF loader turns the image itself, and removes the tag.
    turn = upright_turn(image)
    if image.mode.startswith(("I", "F")) or levels.bands:
        plain = {"P": "RGB", "1": "L"}.get(image.mode)
        image = levels.picture(np.atleast_3d(np.asarray(image.convert(plain) if plain else image)))
    image = in_srgb(image, profile)
    keeps_colour = colour and Image.getmodebase(image.mode) != "L"
    mode = "RGB" if keeps_colour or image.mode == "LAB" else "L"  # Pillow has no LAB to L.
    if image.has_transparency_data:
        is_adjusted = image.info.get(ADJUSTED, False)
        image = _opaque(image.convert("RGBA"))
        image.info[ADJUSTED] = is_adjusted
    if image.mode != mode:
        image = image.convert(mode)
    return image if turn is None else image.transpose(turn)


def upright_turn(image: Image.Image) -> Image.Transpose | None:
    """Return the transposition that the image's EXIF orientation asks for, if any."""
    with suppress(SyntaxError, ValueError, struct.error):  # Bad metadata spoils no pixel.
        return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def time_taken(image: Image.Image) -> str | None:
    """EXIF's time in the camera's own zone, as `2024-05-31 14:02:09`."""
    with suppress(SyntaxError, ValueError, TypeError, struct.error):
        exif = image.getexif()
        tags = ExifTags.Base
        times = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        for tag in (tags.DateTimeOriginal, tags.DateTimeDigitized, tags.DateTime):
            with suppress(ValueError, TypeError):  # A camera with no clock writes zeros or blanks.
                parts = re.findall(r"\d{1,4}", times.get(tag, ""))[:6]
                return str(datetime(*map(int, parts)))  # type: ignore[arg-type]
    return None


def is_flat(data: bytes, reduced: Image.Image, max_pixels: int, levels: Levels) -> bool:
    """Whether the image is all of one colour, or nearly.

    A `reduced` decode can show that it is not. But reducing averages faint, fine detail away, so
    an image that seems flat is decoded whole.
    """
    if not _is_uniform(reduced):
        return False
    whole = decode(
        data, colour=True, needed=lambda size: size, max_pixels=max_pixels, levels=levels
    )
    return _is_uniform(whole.image)


def _is_uniform(image: Image.Image) -> bool:
    return bool(np.ptp(np.reshape(image.getextrema(), (-1, 2)), axis=1).max() <= _FLAT)


def _opaque(image: Image.Image) -> Image.Image:
    """Composite over white; or over black, if it is a white drawing that would vanish on white."""
    over_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    is_unseen = np.min(over_white.getextrema()) >= _NEARLY_WHITE
    if is_unseen and np.max(image.getchannel("A").getextrema()) > 255 - _NEARLY_WHITE:
        return Image.alpha_composite(Image.new("RGBA", image.size, "black"), image)
    return over_white


def opened(kind: str, data: bytes) -> Image.Image:
    """Open an image without `Image.open`, whose limit on pixels real cameras exceed."""
    if kind == "HEIC":
        from pillow_heif import HeifImageFile

        image: Image.Image = HeifImageFile(io.BytesIO(data))
        return image
    Image.preinit()
    if kind not in Image.OPEN:
        Image.init()
    open_file, _ = Image.OPEN[kind]
    return open_file(io.BytesIO(data), "")


def check_size(width: int, height: int, limit: int, bands: int = 1) -> None:
    if width * height * max(1, bands / 4) > limit:
        size = f"{width} x {height} pixels"
        if bands > 4:
            size += f" in {bands} bands"
        raise UnreadableImageError("oversized", f"{size}; the limit is {limit:,}")


def _tiff(data: bytes, max_pixels: int, levels: Levels, number: int) -> _Frame:
    from tifffile import TiffFile

    from spark_bovw.vision import tiff

    with TiffFile(io.BytesIO(data)) as file:
        pages = tiff.first_pages(file)
        page = pages[number]
        bands = page.samplesperpixel * page.imagedepth
        check_size(page.imagewidth, page.imagelength, max_pixels, bands)
        if tiff.is_scientific(page, levels):
            if max(np.add(page.dataoffsets, page.databytecounts)) > len(data):
                raise UnreadableImageError("truncated", "the TIFF data ends early")
            image = tiff.picture(page, levels)
            return _Frame(image, image, _AS_STORED, len(pages))
    image = opened("TIFF", data)
    image.seek(page.index)
    check_size(*image.size, max_pixels)
    with _room_for(image.width * image.height):
        image.load()
    return _Frame(image, image, levels, len(pages))


def _dicom(data: bytes, max_pixels: int, levels: Levels, number: int) -> _Frame:
    from spark_bovw.vision import dicom

    image, count = dicom.picture(data, levels, partial(check_size, limit=max_pixels), number)
    return _Frame(image, image, _AS_STORED, count)


def _jpeg_xl(data: bytes, max_pixels: int, levels: Levels, _number: int) -> _Frame:
    from spark_bovw.vision import jpeg_xl

    check_size(*jpeg_xl.stated_size(data), max_pixels)
    image = jpeg_xl.picture(data, levels)
    return _Frame(image, image, _AS_STORED)


_NOT_BY_PILLOW: dict[str, Callable[[bytes, int, Levels, int], _Frame]] = {
    "TIFF": _tiff,
    "DICOM": _dicom,
    "JXL": _jpeg_xl,
}


@contextmanager
def _room_for(pixels: int) -> Iterator[None]:
    """Raise Pillow's pixel limit just enough for a TIFF to load. All threads share that limit."""
    if pixels <= (Image.MAX_IMAGE_PIXELS or pixels) and not _guard.locked():
        yield
        return
    with _guard:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limit and max(limit, pixels)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _without_notes(png: bytes) -> bytes:
    """Drop a PNG's text and colour profile, which Pillow refuses if they inflate past 1 MB."""
    chunks = [png[:8]]
    place = 8
    while place < len(png):
        end = place + 12 + int.from_bytes(png[place : place + 4])
        if png[place + 4 : place + 8] not in (b"tEXt", b"zTXt", b"iTXt", b"iCCP"):
            chunks.append(png[place:end])
        place = end
    return b"".join(chunks)


def _deep_colour(image: Image.Image, data: bytes, levels: Levels) -> Image.Image | None:
    """Decode 16-bit colour with OpenCV, or return None if Pillow's image will do.

    Pillow keeps only the high byte, which leaves a 12-bit camera's image black.
    """
    may_be_deep = image.format in ("PPM", "JPEG2000") or (image.format == "PNG" and data[24] == 16)
    if image.mode != "RGB" or not may_be_deep:
        return None
    if not levels.range and np.asarray(image).max() >= 64:
        return None
    deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    return None if deep is None or deep.dtype == np.uint8 else levels.picture(deep[:, :, ::-1])

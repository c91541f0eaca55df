"""All that a file holds besides its picture, in a form that two files can be compared by.

The file is walked from its first byte to its last. Only the parts that are known to encode the
picture are passed over, so a part of an unknown kind counts too.
"""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from PIL import ExifTags, Image

from spark_bovw.common.randomness import content_hash

_EXIF = "EXIF data"
_XMP = "XMP data"
_PROFILE = "a colour profile"
_COMMENT = "text"
_APPENDED = "a video or other appended data"
_OTHER = "metadata"
_MALFORMED = (OSError, ValueError, LookupError, TypeError, SyntaxError, struct.error, zlib.error)
_LARGEST_PROFILE = 1 << 24  # bytes

_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
_JPEG_END = 0xD9
_JPEG_COMMENT = 0xFE
_JPEG_APPLICATIONS = range(0xE0, 0xF0)
_JPEG_EXIF = b"Exif\0\0"
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_PROFILE = b"ICC_PROFILE\0"
_JPEG_CODING = re.compile(rb"JFIF\0.{9}|Adobe.{7}", re.DOTALL)
_PNG_CODING = (b"IHDR", b"PLTE", b"IDAT", b"tRNS", b"pHYs")
_WEBP_CODING = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH")
_WEBP_KINDS = {b"EXIF": _EXIF, b"XMP ": _XMP, b"ICCP": _PROFILE}
_GIF_IMAGE = 0x2C
_GIF_END = 0x3B
_GIF_TIMING = 0xF9
_GIF_COMMENT = 0xFE

_DIRECTORIES = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, ExifTags.IFD.Interop)
_CODING_TAGS = {
    *_DIRECTORIES,
    ExifTags.Base.ImageWidth,
    ExifTags.Base.ImageLength,
    ExifTags.Base.ExifImageWidth,
    ExifTags.Base.ExifImageHeight,
    ExifTags.Base.Orientation,
    ExifTags.Base.XResolution,
    ExifTags.Base.YResolution,
    ExifTags.Base.ResolutionUnit,
    ExifTags.Base.YCbCrPositioning,
    ExifTags.Base.ComponentsConfiguration,
    ExifTags.Base.CompressedBitsPerPixel,
    ExifTags.Base.ExifVersion,
    ExifTags.Base.FlashPixVersion,
}


class Fact(NamedTuple):
    kind: str
    """What it is, in words for the user."""
    digest: str


class _Part(NamedTuple):
    kind: str
    content: bytes


def facts_in(image_format: str, data: bytes) -> frozenset[Fact]:
    """The facts of a file in one of `WALKED`. A malformed one gets a fact that no other has."""
    try:
        parts = list(_WALKERS[image_format](data))
    except _MALFORMED:
        parts = [_Part(_OTHER, data)]
    return _as_facts(parts)


def facts_known_of(image: Image.Image) -> frozenset[Fact]:
    """Some of the facts of a file in any format: those that its decoder has read."""
    names = {"xmp": _XMP, "icc_profile": _PROFILE, "exif": _EXIF}
    parts = [_Part(kind, image.info.get(name) or b"") for name, kind in names.items()]
    facts = _as_facts([part for part in parts if isinstance(part.content, bytes)])
    with suppress(*_MALFORMED):
        facts |= _tags_in(image.getexif())
    return facts


def _as_facts(parts: list[_Part]) -> frozenset[Fact]:
    facts: set[Fact] = set()
    for kind, content in parts:
        if kind == _EXIF:
            facts |= _exif_facts(content)
        elif content.strip(b"\0"):  # Zeros are padding.
            facts.add(Fact(kind, content_hash(content)))
    return frozenset(facts)


def _exif_facts(block: bytes) -> set[Fact]:
    """A fact for each tag, as programs lay the same tags out in different ways."""
    with suppress(*_MALFORMED):
        exif = Image.Exif()
        exif.load(block)
        if exif or len(block) <= len(Image.Exif().tobytes()):
            return _tags_in(exif)
    return {Fact(_EXIF, content_hash(block))}


def _tags_in(exif: Image.Exif) -> set[Fact]:
    directories = {0: dict(exif)}
    for pointer in _DIRECTORIES:
        if any(pointer in tags for tags in directories.values()):
            directories[pointer] = exif.get_ifd(pointer)
    return {
        Fact(_EXIF, content_hash(repr((int(directory), tag, value)).encode()))
        for directory, tags in directories.items()
        for tag, value in tags.items()
        if tag not in _CODING_TAGS
    }


def _jpeg_parts(data: bytes) -> Iterator[_Part]:
    place = 2
    profile = b""
    while True:
        found = _JPEG_MARKER.search(data, place)
        if found is None:
            raise ValueError("the JPEG data has no end")
        marker = found[0][1]
        start = found.end()
        if marker == _JPEG_END:
            break
        place = start + int.from_bytes(data[start : start + 2])
        content = data[start + 2 : place]
        if marker == _JPEG_COMMENT:
            yield _Part(_COMMENT, content)
        elif marker not in _JPEG_APPLICATIONS or _JPEG_CODING.fullmatch(content):
            continue
        elif content.startswith(_JPEG_EXIF):
            yield _Part(_EXIF, content)
        elif content.startswith(_JPEG_XMP):
            yield _Part(_XMP, content.removeprefix(_JPEG_XMP))
        elif content.startswith(_JPEG_PROFILE):
            profile += content[len(_JPEG_PROFILE) + 2 :]  # after the piece's number and the count
        else:
            yield _Part(_OTHER, content)
    yield _Part(_PROFILE, profile)
    yield _Part(_APPENDED, data[start:])


def _png_parts(data: bytes) -> Iterator[_Part]:
    place = 8
    while True:
        length, name = struct.unpack_from(">I4s", data, place)
        start = place + 8
        place = place + 12 + length
        if name == b"IEND":
            break
        if name in _PNG_CODING:
            continue
        content = data[start : start + length]
        if name == b"eXIf":
            yield _Part(_EXIF, content)
        elif name == b"iCCP":
            packed = content.partition(b"\0")[2][1:]  # after its name and the method's number
            yield _Part(_PROFILE, zlib.decompressobj().decompress(packed, _LARGEST_PROFILE))
        else:
            yield _Part(_COMMENT if name in (b"tEXt", b"zTXt", b"iTXt") else _OTHER, name + content)
    yield _Part(_APPENDED, data[place:])


def _webp_parts(data: bytes) -> Iterator[_Part]:
    place = 12
    end = 8 + int.from_bytes(data[4:8], "little")
    while place < end:
        name, length = struct.unpack_from("<4sI", data, place)
        start = place + 8
        place = place + 8 + length + length % 2
        if name not in _WEBP_CODING:
            yield _Part(_WEBP_KINDS.get(name, _OTHER), data[start : start + length])
    yield _Part(_APPENDED, data[place:])


def _gif_parts(data: bytes) -> Iterator[_Part]:
    def after_palette(place: int, flags: int) -> int:
        has_palette = flags & 0x80
        colours = 2 << (flags & 7)
        return place + 3 * colours if has_palette else place

    def after_blocks(place: int) -> int:
        while data[place]:
            place += 1 + data[place]
        return place + 1

    place = after_palette(13, data[10])
    while data[place] != _GIF_END:
        if data[place] == _GIF_IMAGE:
            place = after_blocks(after_palette(place + 10, data[place + 9]) + 1)
            continue
        label = data[place + 1]
        start = place + 2
        place = after_blocks(start)
        if label != _GIF_TIMING:
            yield _Part(_COMMENT if label == _GIF_COMMENT else _OTHER, data[start:place])
    yield _Part(_APPENDED, data[place + 1 :])


def _bmp_parts(data: bytes) -> Iterator[_Part]:
    """Any colour profile lies after the pixels, or between them and the palette."""
    start, header, width, height, _, bits, packing, size = struct.unpack_from("<IIiiHHII", data, 10)
    if header < 40:
        raise ValueError("the header is OS/2's")
    if packing in (0, 3):  # The rows are not compressed, and the size may be left out.
        size = (width * bits + 31) // 32 * 4 * abs(height)
    palette = 4 << bits if bits <= 8 else 16  # or else the masks of the colours
    yield _Part(_OTHER, data[14 + header + palette : start])
    yield _Part(_APPENDED, data[start + size :])


_WALKERS: dict[str, Callable[[bytes], Iterator[_Part]]] = {
    "JPEG": _jpeg_parts,
    "PNG": _png_parts,
    "WEBP": _webp_parts,
    "GIF": _gif_parts,
    "BMP": _bmp_parts,
}
WALKED = tuple(_WALKERS)
"""The formats of which all facts are found."""

"""Segmentation masks that lie among the photos.

A mask is known by its name and its pixels together, so photos in a class named `mask` stay photos.
"""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from posixpath import splitext

from PIL import Image

from spark_bovw.archive.entries import Entry
from spark_bovw.archive.names import is_unlabelled
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import UnreadableImageError
from spark_bovw.vision.decode import decode
from spark_bovw.vision.masks import is_white_on_black, looks_like_mask

_WORD = re.compile(
    r"(?<![a-z])(masks?|ground[ _-]?truths?|gt(?:fine|coarse)?|seg|segmentation[a-z]*|trimaps?"
    r"|annotations?|labels?|label ?(?:ids|maps?))(?![a-z])"
)
_PHOTOS = (".jpg", ".jpeg", ".JPG")


def hint(entry: Entry) -> str | None:
    """Return the part of the path that suggests a mask: a folder, `masks/`, or a word, `mask`."""
    if entry.declared:
        return None
    folder, _, name = "/".join(filter(None, (entry.file, entry.member))).rpartition("/")
    return _word_in(name) or _folder_hint(folder)


def beside_photos(entries: Collection[Entry]) -> set[Entry]:
    """Return the PNG files that have no `hint`, but lie beside a JPEG file of the same name."""
    files = {entry.file for entry in entries}
    return {e for e in entries if any(twin.file in files for twin in _twins(e)) and not hint(e)}


def is_mask(
    entry: Entry, data: bytes, options: IngestOptions, read: Callable[[Entry], bytes]
) -> bool:
    """Whether the image in `data` is a mask. `read` returns the bytes of another entry."""
    if hint(entry):
        return looks_like_mask(picture(data, options))
    twins = _twins(entry)
    if not twins or not _is_sparse(data) or not is_white_on_black(picture(data, options)):
        return False
    for twin in twins:
        with suppress(UnreadableImageError):
            return not looks_like_mask(picture(read(twin), options))
    return False


def picture(data: bytes, options: IngestOptions) -> Image.Image:
    return decode(data, colour=True, needed=lambda size: size, max_pixels=options.max_pixels).image


def _is_sparse(png: bytes) -> bool:
    """Whether the PNG takes under a bit a pixel, as masks do. That avoids decoding photos."""
    if not png.startswith(b"\x89PNG"):  # It is a tile of one.
        return True
    width = int.from_bytes(png[16:20])
    height = int.from_bytes(png[20:24])
    return 8 * len(png) < width * height


def _twins(entry: Entry) -> list[Entry]:
    """Where the photo would be, if this is its mask and has the same name."""
    stem, ending = splitext(entry.file)
    is_possible = ending.lower() == ".png" and entry.member is None and not entry.declared
    return [Entry(stem + each, size=1) for each in _PHOTOS] if is_possible else []


@lru_cache(4096)
def _folder_hint(folder: str) -> str | None:
    """Return the innermost folder with a mask word in its name, such as `with_mask` or `masks`."""
    names = reversed(folder.split("/"))
    return next((f"{name}/" for name in names if _word_in(name) and not is_unlabelled(name)), None)


def _word_in(text: str) -> str | None:
    match = _WORD.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return match[1] if match else None

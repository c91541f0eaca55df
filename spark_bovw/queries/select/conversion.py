"""Which images a data set cannot hold as they are, and what it holds in their place.

Loaders such as Hugging Face's go by a list of file endings, and decode with Pillow. And a DICOM
file's header names the patient. So those images are written as their pixels alone.
"""

import io
import struct
from dataclasses import dataclass

import numpy as np
from PIL import Image

from spark_bovw.archive.parts.places import IS_PART_SQL
from spark_bovw.queries.select.names import ending_of
from spark_bovw.vision.decode import decode, opened
from spark_bovw.vision.levels import Levels

TILE = "TILE"
FRAME = "FRAME"
FORMAT_SQL = (
    f"CASE WHEN NOT {IS_PART_SQL} THEN format WHEN format = 'PPM' THEN '{TILE}' "
    f"WHEN format = 'JPEG' THEN '{FRAME}' ELSE format END"
)
"""A part has no file of its own to copy. A tile is written as PNG, and a frame as JPEG."""

FOREIGN = ("HEIC", "AVIF", "JXL", "DICOM", TILE)
IS_FOREIGN = f"format IN {FOREIGN}"

_SAVED = {
    "png": {"format": "PNG"},
    "jpg": {"format": "JPEG", "quality": 100, "subsampling": 0},
    "tiff": {"format": "TIFF", "compression": "tiff_adobe_deflate"},
}


@dataclass(frozen=True)
class Conversion:
    ending: str | None
    """The file extension of every image in the shards, or None for class folders."""
    originals: bool
    """Whether every file is copied as it is."""
    max_pixels: int
    levels: Levels

    def may_convert(self, kind: str) -> bool:
        return kind in (TILE, FRAME) or (not self.originals and kind in (*FOREIGN, "TIFF"))

    def ending_for(self, kind: str) -> str:
        if self.ending:
            return self.ending
        if kind == FRAME:
            return "jpg"
        return "png" if kind in FOREIGN and self.may_convert(kind) else ending_of(kind)

    def content(self, kind: str, data: bytes) -> bytes:
        """The file's own bytes, or its picture as the index saw it, with no metadata."""
        if kind == FRAME or not self.may_convert(kind) or (kind == "TIFF" and _is_plain_tiff(data)):
            return data
        decoded = decode(
            data,
            colour=True,
            needed=lambda size: size,
            max_pixels=self.max_pixels,
            levels=self.levels,
        )
        pixels = Image.fromarray(np.asarray(decoded.image))
        file = io.BytesIO()
        pixels.save(file, **_SAVED.get(self.ending_for(kind), _SAVED["png"]))  # type: ignore[arg-type]
        return file.getvalue()


def _is_plain_tiff(data: bytes) -> bool:
    """Whether Pillow knows its kind of pixels. It does not know many bands, or floats in colour."""
    try:
        opened("TIFF", data)
    except (SyntaxError, OSError, ValueError, struct.error):
        return False
    return True

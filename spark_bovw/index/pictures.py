"""What an index notes of each picture while it has the pixels, so that no query needs them."""

from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.entries import FLAT, MORE_FRAMES, key_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.refusal import kind_of
from spark_bovw.common.arrow import schema_of
from spark_bovw.vision.decode import Decoded, is_flat, time_taken
from spark_bovw.vision.formats import image_format
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.quality import edge_width, statistics
from spark_bovw.vision.signature import glance, signature

FACTS = schema_of("format", "taken", width=int, height=int, bytes=int)
"""`taken` is stored as text, because each engine would apply its own time zone to a timestamp."""
PUBLIC_FACTS = schema_of(width=int, height=int, bytes=int, taken=pa.timestamp("us"))
NOTED = schema_of(
    FACTS,
    signature=bytes,
    statistics=bytes,
    edge_width=float,
    is_adjusted=bool,
    is_time_from_sidecar=bool,
    is_map=bool,
)
"""`edge_width`, `is_adjusted` and `is_map` are null in rows from before they were noted."""


class Examined(NamedTuple):
    hash: str
    detail: str | None
    noted: dict[str, object]
    """The columns of `NOTED`."""


def examined(options: IngestOptions, levels: Levels, data: bytes) -> Examined:
    seen = glance(data, options.max_pixels, levels)
    width, height = seen.size
    noted: dict[str, object] = {
        "format": image_format(data),
        "taken": time_taken(seen.stored),
        "bytes": len(data),
        "width": width,
        "height": height,
        "is_adjusted": seen.is_adjusted,
        "is_map": kind_of(data).is_map,
        "signature": signature(seen.image),
        "statistics": statistics(seen.image),
        "edge_width": edge_width(seen.image),
    }
    return Examined(key_of(data), detail_of(data, seen, options.max_pixels, levels), noted)


def detail_of(data: bytes, seen: Decoded, max_pixels: int, levels: Levels) -> str | None:
    """Return an accepted image's `detail`. `seen` may be reduced."""
    if is_flat(data, seen.image, max_pixels, levels):
        return FLAT
    return MORE_FRAMES if seen.has_more_frames else None

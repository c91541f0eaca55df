"""What an index notes of each picture while it has the pixels, so that no query needs them."""

from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import content_hash
from spark_bovw.vision.decode import is_flat, time_taken
from spark_bovw.vision.formats import image_format
from spark_bovw.vision.levels import Levels
from spark_bovw.vision.quality import statistics
from spark_bovw.vision.signature import glance, signature

FACTS = schema_of("format", "taken", width=int, height=int, bytes=int)
"""`taken` is stored as text, because each engine would apply its own time zone to a timestamp."""
PUBLIC_FACTS = schema_of(width=int, height=int, bytes=int, taken=pa.timestamp("us"))
NOTED = schema_of(FACTS, signature=bytes, statistics=bytes)


class Examined(NamedTuple):
    hash: str
    is_flat: bool
    noted: dict[str, object]
    """The columns of `NOTED`."""


def examined(options: IngestOptions, levels: Levels, data: bytes) -> Examined:
    small, (width, height), stored = glance(data, options.max_pixels, levels)
    noted = {"format": image_format(data), "taken": time_taken(stored), "bytes": len(data)}
    noted |= {"width": width, "height": height}
    computed = {"signature": signature(small), "statistics": statistics(small)}
    is_blank = is_flat(data, small, options.max_pixels, levels)
    return Examined(content_hash(data), is_blank, {**noted, **computed})

"""What a ledger's row says of a listed file, and whether that still holds under other settings."""

from collections.abc import Sequence

import pyarrow as pa

from spark_bovw.archive.addresses import ADDRESS
from spark_bovw.archive.entries import FLAT, MASK, Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.refusal import NEEDS_TILES
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.common.randomness import digest
from spark_bovw.engine import equals
from spark_bovw.vision.formats import readable_formats
from spark_bovw.vision.levels import Levels

VERDICT = schema_of(
    "status", "reason", "detail", max_pixels=int, max_bytes=int, levels=str, reading=str
)
"""A file's verdict, with the limits and the `image.bands` and `image.range` used to reach it.

`reading` is a digest of the formats that could be read, and says whether masks were kept.
"""
BOOKKEEPING = schema_of(ADDRESS, VERDICT, "hash", size=int)

# These reasons for rejection can go away while the file stays the same.
_MAY_PASS = ("missing", "forbidden", "archived", "unreachable", "missing_band", NEEDS_TILES)
_WITH_MASKS = " and masks"
_DECODERS = 2  # Raise it when files that were rejected or ignored should be tried once more.

IS_NOT_DOUBTFULLY_FLAT = f"(NOT {equals('detail', FLAT)} OR coalesce(levels, '') != '')"
"""Releases that stored no `levels` took faint pictures and white drawings for flat, and encoded
them as blank. Such a row's verdict and encodings are not reused."""


def verdict_stands(options: IngestOptions) -> str:
    """The condition that a known row's file would get the same verdict now."""
    was_no_stricter = f"max_pixels >= {options.max_pixels} AND max_bytes >= {options.max_bytes}"
    conditions = [
        f"(NOT {equals('reason', 'oversized')} OR {was_no_stricter})",
        IS_NOT_DOUBTFULLY_FLAT,
    ]
    conditions += [f"NOT {equals('reason', each)}" for each in _MAY_PASS]
    may_be_read_now = "coalesce(reason, '') IN ('unsupported', 'corrupt', 'not_an_image')"
    conditions += [f"(NOT {may_be_read_now} OR {equals('reading', _reading(options))})"]
    if options.masks == "keep":
        conditions += [f"NOT {equals('reason', MASK)}"]
    else:
        conditions += [f"coalesce(reading, '') NOT LIKE '%{_WITH_MASKS}'"]
    return " AND ".join(conditions)


def with_verdicts(
    rows: pa.Table, verdicts: Sequence[Entry], options: IngestOptions, levels: Levels
) -> pa.Table:
    found = {name: [getattr(e, name) for e in verdicts] for name in ("status", "reason", "detail")}
    limits = {"max_pixels": options.max_pixels, "max_bytes": options.max_bytes}
    return with_columns(rows, **found, **limits, levels=levels.text, reading=_reading(options))


def _reading(options: IngestOptions) -> str:
    formats = digest(readable_formats(), _DECODERS)[:8]
    return formats + _WITH_MASKS if options.masks == "keep" else formats

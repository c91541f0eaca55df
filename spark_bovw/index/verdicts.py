"""What a ledger's row says of a listed file, and whether that still holds under other settings."""

from collections.abc import Sequence

import pyarrow as pa

from spark_bovw.archive.addresses import ADDRESS
from spark_bovw.archive.entries import FLAT, Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.engine import equals
from spark_bovw.vision.formats import NEEDS_HEIC, reads_heic
from spark_bovw.vision.levels import Levels

VERDICT = schema_of("status", "reason", "detail", max_pixels=int, max_bytes=int, levels=str)
"""With the limits that then held, and the `image.bands` and `image.range` of the decoding."""
BOOKKEEPING = schema_of(ADDRESS, VERDICT, "hash", size=int)

# These can end while the file stays the same.
_MAY_PASS = ("missing", "forbidden", "archived", "missing_band")

IS_SURELY_DESCRIBED = f"(NOT {equals('detail', FLAT)} OR coalesce(levels, '') != '')"
"""False for a `flat` row that has no `levels`: it may be faint, or a white drawing."""


def verdict_stands(options: IngestOptions) -> str:
    """The condition that a known row's file would not be accepted now, if it was rejected then."""
    was_no_stricter = f"max_pixels >= {options.max_pixels} AND max_bytes >= {options.max_bytes}"
    conditions = [
        f"(NOT {equals('reason', 'oversized')} OR {was_no_stricter})",
        IS_SURELY_DESCRIBED,
    ]
    conditions += [f"NOT {equals('reason', each)}" for each in _MAY_PASS]
    conditions += [f"NOT {equals('detail', NEEDS_HEIC)}"] * reads_heic()
    return " AND ".join(conditions)


def with_verdicts(
    rows: pa.Table, verdicts: Sequence[Entry], options: IngestOptions, levels: Levels
) -> pa.Table:
    found = {name: [getattr(e, name) for e in verdicts] for name in ("status", "reason", "detail")}
    limits = {"max_pixels": options.max_pixels, "max_bytes": options.max_bytes}
    return with_columns(rows, **found, **limits, levels=levels.text)

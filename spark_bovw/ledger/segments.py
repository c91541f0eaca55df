"""A segment: a Parquet file of rows in the order of `image_id`, and what a snapshot says of it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import FLAT, LEFT_OUT, MORE_FRAMES, OK, REJECTED
from spark_bovw.archive.parts.places import PART_PATTERN
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.randomness import digest

DESCRIBED = schema_of(
    "image_id",
    "location",
    "hash",
    "status",
    "reason",
    "detail",
    "label",
    "decision",
    added=int,
    is_adjusted=bool,
)
_PARTS = "parts"
_COUNTED = {
    "status": pc.scalar(True),
    "reason": (pc.field("status") == REJECTED) | pc.field("reason").isin(LEFT_OUT),
    "detail": (pc.field("status") == OK) & pc.field("detail").isin([FLAT, MORE_FRAMES]),
    "label": pc.scalar(True),
    "decision": pc.scalar(True),
}


class Segment(NamedTuple):
    name: str
    size: int
    rows: int
    digest: str
    """A digest of the file's bytes."""
    content: str
    """A digest of its images' ids and hashes, which stays when the archive moves."""
    first: str
    last: str
    """With `first`, the range of its locations."""
    newest: int
    """The highest `added` among its rows."""
    counts: dict[str, dict[str, int]]
    """How often each value occurs in a few columns, so that a summary need not read the rows."""
    origin: str | None = None
    """What its rows were made from, if that is one segment of another ledger."""

    @classmethod
    def of(cls, name: str, size: int, bytes_digest: str, rows: pa.Table) -> "Segment":
        rows = padded(rows, DESCRIBED).select(DESCRIBED.names)
        content = digest(rows["image_id"].to_pylist(), rows["hash"].to_pylist())
        if adjusted := rows.filter(pc.field("is_adjusted"))["hash"].to_pylist():
            content = digest(content, adjusted)  # Their vectors may replace earlier ones.
        first, last = pc.min_max(rows["location"]).as_py().values()
        counts = {name: _counted(rows.filter(each)[name]) for name, each in _COUNTED.items()}
        ids = rows["image_id"]
        if parts := pc.sum(pc.match_substring_regex(ids, PART_PATTERN)).as_py():
            counts[_PARTS] = {"rows": parts}
        newest = pc.max(rows["added"]).as_py() or 0
        return cls(name, size, len(rows), bytes_digest, content, first, last, newest, counts)

    @property
    def accepted(self) -> int:
        return self.counts["status"].get(OK, 0)

    @property
    def has_parts(self) -> bool:
        return _PARTS in self.counts

    def may_hold(self, starts: Sequence[str]) -> bool:
        """Whether a location in this segment may start with one of these prefixes."""
        return any(self.first[: len(start)] <= start <= self.last for start in starts)


def total(segments: Iterable[Segment], column: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for segment in segments:
        counts.update(segment.counts[column])
    return counts


def _counted(values: pa.ChunkedArray) -> dict[str, int]:
    found = pc.value_counts(values.drop_null()).to_pylist()
    return dict(sorted((each["values"], each["counts"]) for each in found))

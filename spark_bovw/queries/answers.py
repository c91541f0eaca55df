"""The output of a query on a whole index: a table and a page, both named after the query.

The table's folder also holds `_summary.json`, and `_memory`, a cache that speeds up the next call.
"""

from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Json
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.learning.audit import FLAGS
from spark_bovw.storage.location import FORMAT, SUCCESS, Location, read_versioned

DUPLICATES = schema_of(
    schema_of("image_id", "group", keep=bool, exact=bool),
    schema_of("location", "hash", "kind", "reason", "copy_of", bytes=int, width=int, height=int),
    "stamp",  # of the file as it was judged
    "standing",  # a digest of its labels and companions at that time
)
RULES = 2
"""The version of the rules by which `duplicates` judges. Verdicts by other rules are not reused."""
TOPICS = schema_of(
    "image_id", topic=int, shares=pa.list_(pa.float32()), location=str, name=str, hash=str
)
AUDITED = schema_of(flags=list[str], **{f"{flag}_score": float for flag in FLAGS})
_SUMMARY = "_summary.json"


@dataclass(frozen=True)
class Answer:
    out: Location
    name: str
    fingerprint: str
    """A digest of the index's state and the query's settings."""

    @property
    def table(self) -> Location:
        return self.out / self.name

    @property
    def page(self) -> Location:
        return self.out / f"{self.name}.html"

    @property
    def memory(self) -> Location:
        return self.table / "_memory"

    def finished(self) -> Json | None:
        """Return the summary if a complete answer with this fingerprint is stored, or else None."""
        if not all(
            file.stat() for file in (self.table / SUCCESS, self.table / _SUMMARY, self.page)
        ):
            return None
        summary = read_versioned(self.table / _SUMMARY)
        is_whole = summary["fingerprint"] == self.fingerprint and not summary.get("unread")
        return summary if is_whole else None

    def begin(self) -> None:
        (self.table / SUCCESS).delete()
        (self.table / _SUMMARY).write_json({"format": FORMAT, "fingerprint": None})
        self.page.delete()

    def finish(self, engine: Engine, counts: Json, page: bytes) -> Json:
        summary = {"format": FORMAT, "engine": engine.name, "fingerprint": self.fingerprint}
        summary |= counts
        self.page.write(page)
        (self.table / _SUMMARY).write_json(summary)
        (self.table / "_stages").delete()  # An unfinished job of format 2 left its steps there.
        return summary


def summary_in(table: Location) -> Json:
    return read_versioned(table / _SUMMARY) if (table / _SUMMARY).stat() else {}


def finished_duplicates(location: Location) -> tuple[Location, str]:
    """Return the finished table of `duplicates` at or in this location, and its fingerprint."""
    for table in (location / "duplicates", location):
        if "groups" in (summary := summary_in(table)):
            return table, summary["fingerprint"]
    raise InputError(f"{location} holds no finished groups; spark-bovw duplicates writes them")

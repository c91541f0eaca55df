"""Reading images again, from the rows that an index or an inventory keeps of them."""

from collections.abc import Callable
from typing import TypeVar

import pyarrow as pa

from spark_bovw.archive.entries import Entry
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Json
from spark_bovw.storage.location import Location

Result = TypeVar("Result")

PLACED = pa.schema(
    {
        **dict.fromkeys(("image_id", "location", "hash", "member"), pa.string()),
        **dict.fromkeys(("size", "offset"), pa.int64()),
    }
)


class PlacedReader(Reader):
    def __init__(self, options: IngestOptions) -> None:
        super().__init__(Location("/"), options)
        self.options = options

    def result(self, row: Json, work: Callable[[bytes], Result]) -> Result | None:
        """Of a row of `PLACED`; None if its image is gone or has changed."""
        return self.attempt(
            _entry(row),
            lambda data: work(data) if row["hash"] in (None, content_hash(data)) else None,
        )[1]

    def results(self, rows: pa.Table, work: Callable[[bytes], Result]) -> list[Result | None]:
        """In the rows' order, though each container is read only forward."""
        listed = rows.select(PLACED.names).to_pylist()
        places = [(entry.file, entry.offset) for entry in map(_entry, listed)]
        order = sorted(range(len(listed)), key=places.__getitem__)
        found = {number: self.result(listed[number], work) for number in order}
        return [found[number] for number in range(len(listed))]


def _entry(row: Json) -> Entry:
    member = row["member"]
    file = row["location"] if member is None else row["location"].removesuffix(f"!{member}")
    return Entry(file, member, row["size"], row["offset"], declared=True)

"""An item: one row of a table of images, and the reader that turns it into an image's bytes.

An item is a file, a member of a container, or a part of either. Code that has a row asks
`ItemReader` for its image, and passes on the columns of `ITEM` without looking at them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from spark_bovw.archive.entries import Entry, from_table, key_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.frames import HeldFrames
from spark_bovw.archive.parts.places import split_part
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Result
from spark_bovw.errors import UnreadableImageError
from spark_bovw.storage.location import Location

ITEM = schema_of("image_id", "location", "hash", "member", size=int, offset=int)
"""The columns that store an item. `hash` is its key."""

_ROOT = Location("/")


@dataclass(frozen=True, kw_only=True, slots=True)
class Item:
    image_id: str
    location: str
    key: str | None
    """The hash of its content. An item without one is whatever is now at its location."""
    entry: Entry
    """How to reach it: the file, and its place in that file."""


def items_of(rows: pa.Table) -> list[Item]:
    """Return the items of rows that have the columns of `ITEM`."""
    items = []
    for row in rows.select(ITEM.names).to_pylist():
        member = row["member"]
        whole, part = split_part(row["location"])
        file = whole if member is None else whole.removesuffix(f"!{member}")
        entry = Entry(file, member, row["size"], row["offset"], declared=True, part=part)
        items.append(
            Item(image_id=row["image_id"], location=row["location"], key=row["hash"], entry=entry)
        )
    return items


def items_below(base: Location, rows: pa.Table) -> list[Item]:
    """Return the items of rows that have an entry's columns and a `hash`.

    Their files are named from the archive's folder, so their reader needs the same `base`.
    """
    return [
        Item(image_id=entry.image_id, location=entry.location(base), key=key, entry=entry)
        for entry, key in zip(from_table(rows), rows["hash"].to_pylist(), strict=True)
    ]


def reading_order(items: Sequence[Item]) -> list[int]:
    """The items' numbers, in an order that reads containers only forward."""
    places = [(item.entry.file, item.entry.offset) for item in items]
    return sorted(range(len(items)), key=places.__getitem__)


class ItemReader:
    """Reads items, and checks that each still has the content that its key names."""

    def __init__(
        self, options: IngestOptions, base: Location = _ROOT, frames: HeldFrames | None = None
    ) -> None:
        self.options = options
        self._frames = frames
        self._files = Reader(base, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    def read(self, item: Item) -> bytes:
        """Return the item's image. Raise `UnreadableImageError` if it is gone or has changed."""
        if held := self._held_frame(item):
            with suppress(UnreadableImageError):
                return self._files.read(held)
        data = self._files.read(item.entry)
        if item.key is not None and key_of(data) != item.key:
            raise UnreadableImageError("changed", "its bytes differ")
        return data

    def ahead(self, items: Sequence[Item]) -> Iterator[Item]:
        """Yield the items, to be read in order, while prefetching loose files from a store."""
        fetched = self._files.ahead(self._held_frame(item) or item.entry for item in items)
        for item, _ in zip(items, fetched, strict=True):
            yield item

    def _held_frame(self, item: Item) -> Entry | None:
        return self._frames.entry_for(item.entry, item.key) if self._frames else None

    def result(self, item: Item, work: Callable[[bytes], Result]) -> Result | None:
        """Apply `work` to the item's image. Return None if it is gone or has changed."""
        try:
            return work(self.read(item))
        except UnreadableImageError:
            return None

    def results(
        self, items: Sequence[Item], work: Callable[[bytes], Result]
    ) -> list[Result | None]:
        """Return each item's `result`, in the items' order."""
        found = dict(self.in_reading_order(items, work))
        return [found[number] for number in range(len(items))]

    def in_reading_order(
        self, items: Sequence[Item], work: Callable[[bytes], Result]
    ) -> Iterator[tuple[int, Result | None]]:
        """Yield each item's number and `result`, in `reading_order`."""
        numbers = reading_order(items)
        ordered = [items[number] for number in numbers]
        for number, item in zip(numbers, self.ahead(ordered), strict=True):
            yield number, self.result(item, work)

"""An entry: one thing in an archive that may be an image, and how to reach it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from spark_bovw.archive.names import promises_pictures
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import UnreadableImageError
from spark_bovw.storage import Location

OK, REJECTED, IGNORED = "ok", "rejected", "ignored"
DAMAGED = "damaged_container"

CHUNK_IMAGES = 256
_BYTES_PER_IMAGE = 1 << 19  # Decoding this much costs about as much as encoding an image.


class Entry(NamedTuple):
    file: str
    """Relative to the archive's folder, unless a manifest gave it whole."""
    member: str | None = None
    """The name or row number inside a container; empty for the container itself."""
    size: int = 0
    offset: int = 0
    label: str | None = None
    split: str | None = None
    group: str | None = None
    declared: bool = False
    """Whether a manifest or a Parquet column says that this is an image."""
    status: str = OK
    reason: str | None = None
    detail: str | None = None

    @property
    def image_id(self) -> str:
        return self.file if self.member is None else f"{self.file}!{self.member}"

    @property
    def is_promised(self) -> bool:
        """If such an entry is no image, it is rejected. Any other is merely ignored."""
        return self.declared or promises_pictures(self.image_id)

    def location(self, base: Location) -> str:
        return str(base / self.file) + self.image_id.removeprefix(self.file)

    def rejected(self, error: UnreadableImageError) -> "Entry":
        return self._replace(status=REJECTED, reason=error.reason, detail=error.detail)

    def ignored(self, reason: str) -> "Entry":
        return self._replace(status=IGNORED, reason=reason)


_NOT_TEXT = {"size": pa.int64(), "offset": pa.int64(), "declared": pa.bool_()}
SCHEMA = pa.schema((name, _NOT_TEXT.get(name, pa.string())) for name in Entry._fields)


class Container(Protocol):
    """A file that holds many images. Reading in the order of `entries` goes only forward."""

    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None: ...

    def entries(self, file: str) -> Iterator[Entry]:
        """All that can be found. Damage raises `UnreadableImageError`, after the last entry."""

    def read(self, entry: Entry, at_most: int) -> bytes: ...


def to_table(entries: Iterable[Entry]) -> pa.Table:
    entries, batches = iter(entries), []
    while rows := list(islice(entries, 8192)):
        batches.append(pa.record_batch(list(map(list, zip(*rows, strict=True))), schema=SCHEMA))
    return pa.Table.from_batches(batches, SCHEMA)


def from_table(table: pa.Table) -> Iterator[Entry]:
    for batch in table.select(SCHEMA.names).to_batches(8192):
        yield from map(Entry, *(column.to_pylist() for column in batch.columns))


def chunks(table: pa.Table) -> list[pa.Table]:
    """Consecutive runs of about equal work. They depend on the entries alone, not the cluster."""
    readable = np.array([entry.status == OK for entry in from_table(table)], bool)
    sizes = np.clip(table["size"].to_numpy() / _BYTES_PER_IMAGE, 0, CHUNK_IMAGES - 1)
    work = np.where(readable, 1 + sizes, 1 / 16)
    starts = np.unique((np.cumsum(work) - work) // CHUNK_IMAGES, return_index=True)[1]
    # Each is copied, because a pickled slice would carry the whole table.
    spans = zip(starts, np.diff(starts, append=len(table)), strict=True)
    return [
        pa.table(
            [pa.concat_arrays(c.chunks) for c in table.slice(*span).columns], table.schema.names
        )
        for span in spans
    ]

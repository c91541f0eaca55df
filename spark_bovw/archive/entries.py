"""An entry: one thing in an archive that may be an image, and how to reach it."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.names import is_named_like_image
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.common.types import Integers, Mask
from spark_bovw.errors import UnreadableImageError
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

OK = "ok"
REJECTED = "rejected"
IGNORED = "ignored"
DAMAGED = "damaged_container"
UNLISTED = "unlisted"  # the reason that marks a container which was only partly listed
MASK = "mask"  # the reason for ignoring a segmentation mask
VIDEO = "video"  # the reason for ignoring a video
RAW_TWIN = "raw_twin"  # the reason for ignoring a raw file that lies beside its JPEG
BLANK = "blank_tile"  # the reason for ignoring a tile that has no data, or only bare glass
LEFT_OUT = (MASK, VIDEO, RAW_TWIN, BLANK)  # Pictures are ignored for these, so users are told.
MORE_FRAMES = "more_frames"  # the `detail` of an accepted image with other frames or pages
FLAT = "flat"  # the `detail` of an accepted image that has a single grey level
# The `detail` of a table's row whose label is, or may be, a prediction that nobody corrected.
UNTOUCHED = "untouched"
MAYBE_UNTOUCHED = "maybe_untouched"

CHUNK_IMAGES = 256
BYTES_PER_IMAGE = 1 << 19  # Decoding this much costs about as much as encoding an image.


class Entry(NamedTuple):
    file: str
    """The path from the archive's folder, unless a manifest gave an absolute path or a URI."""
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
    part: str | None = None
    """The name of a tile, frame or page; empty for what cannot be read of their source.

    A loose file's part has its share of the file's `size`, and its place in the order of reading
    as `offset`."""

    @property
    def image_id(self) -> str:
        whole = self.file if self.member is None else f"{self.file}!{self.member}"
        return whole if self.part is None else f"{whole}!{self.part}"

    @property
    def whole(self) -> "Entry":
        """The file or member that this is a part of, or else the entry itself."""
        return self if self.part is None else self._replace(part=None)

    @property
    def should_be_image(self) -> bool:
        """Whether content that is not an image makes this entry rejected, rather than ignored."""
        return self.declared or self.part is not None or is_named_like_image(self.image_id)

    def location(self, base: Location) -> str:
        return str(base / self.file) + self.image_id.removeprefix(self.file)

    def rejected(self, error: UnreadableImageError) -> "Entry":
        return self._replace(status=REJECTED, reason=error.reason, detail=error.detail)

    def ignored(self, reason: str) -> "Entry":
        return self._replace(status=IGNORED, reason=reason)


_NOT_TEXT = {"size": pa.int64(), "offset": pa.int64(), "declared": pa.bool_()}
SCHEMA = pa.schema((name, _NOT_TEXT.get(name, pa.string())) for name in Entry._fields)
_PART = pa.schema({"part": pa.string()})  # Tables of format 3 lack it.


class KeyedBytes(bytes):
    """An image whose key is not the hash of these bytes."""

    key: str

    @classmethod
    def of(cls, data: bytes, key: str) -> "KeyedBytes":
        keyed = cls(data)
        keyed.key = key
        return keyed


def key_of(data: bytes) -> str:
    """The `hash` by which tables know the image that a reader gave."""
    return data.key if isinstance(data, KeyedBytes) else content_hash(data)


class Container(Protocol):
    """A file that holds many images. Reading in the order of `entries` goes only forward."""

    def __init__(self, stream: BinaryIO, location: Location, options: IngestOptions) -> None: ...

    def entries(self, file: str, enough: int | None) -> Iterator[Entry]:
        """Yield every entry found. Damage raises `UnreadableImageError`, after the last entry.

        Where listing is slow, it may stop at about `enough`, with an entry that is `UNLISTED`.
        """

    def read(self, entry: Entry, at_most: int) -> bytes: ...


def to_table(entries: Iterable[Entry]) -> pa.Table:
    entries = iter(entries)
    batches = []
    while rows := list(islice(entries, 8192)):
        columns = [list(column) for column in zip(*rows, strict=True)]
        batches.append(pa.record_batch(columns, schema=SCHEMA))
    return pa.Table.from_batches(batches, SCHEMA)


def from_table(table: pa.Table) -> Iterator[Entry]:
    for batch in padded(table, _PART).select(SCHEMA.names).to_batches(8192):
        yield from map(Entry, *(column.to_pylist() for column in batch.columns))


def work_of(images: int, size: int) -> float:
    """Estimate the work of describing `images` images of `size` bytes in all, in small images."""
    return images + size / BYTES_PER_IMAGE


def chunk_starts(table: pa.Table) -> Integers:
    """Return the first row of each chunk. Chunks have about equal work, whatever the cluster."""
    sizes = np.clip(table["size"].to_numpy() / BYTES_PER_IMAGE, 0, CHUNK_IMAGES - 1)
    work = np.where(has_status(table, OK), 1 + sizes, 1 / 16)
    share = work.sum() / max(1, np.ceil(work.sum() / CHUNK_IMAGES))
    chunk_numbers = (np.cumsum(work) - work) // share
    _, starts = np.unique(chunk_numbers, return_index=True)
    return starts


def cut(table: pa.Table, starts: Integers) -> list[pa.Table]:
    """Split the table at `starts`, into copies: a pickled slice would carry the whole table."""
    return [table.take(np.arange(start, end)) for start, end in pairwise([*starts, len(table)])]


def chunks(table: pa.Table) -> list[pa.Table]:
    return cut(table, chunk_starts(table))


def has_status(table: pa.Table, status: str) -> Mask:
    mask: Mask = pc.equal(table["status"], status).to_numpy()
    return mask


class SourceFile(NamedTuple):
    path: str
    size: int
    modified: int | None
    wanted: tuple[Entry, ...] | None = None
    """A manifest's rows for this file; without a manifest, everything in it is wanted."""
    tag: str = ""

    @classmethod
    def of(cls, path: str, found: Stat, wanted: tuple[Entry, ...] | None = None) -> "SourceFile":
        return cls(path, found.size, found.modified, wanted, found.tag)

    @property
    def exists(self) -> bool:
        return self.modified is not None

    @property
    def selection(self) -> str:
        """A digest of the members and parts that a manifest names; empty if it names none."""
        inside = [entry.image_id.removeprefix(self.path) for entry in self.wanted or ()]
        members = [name.removeprefix("!") for name in inside if name]
        return digest(members) if members else ""


MARK = "\x1f"  # Precedes each tag in a label. Nobody types it, and it sorts before typed text.


def as_label(tags: Iterable[str]) -> str:
    return MARK + MARK.join(sorted({tag.strip() for tag in tags} - {""}))


def tags_of(label: str) -> list[str]:
    return [tag for tag in label.split(MARK) if tag]


def is_tagged(label: str | None) -> bool:
    return label is not None and label.startswith(MARK)

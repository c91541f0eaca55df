"""Encodings in Parquet: a folder for each channel, a file for each chunk, a row for each image.

Rows are known by the image's content hash. A cell holds the encoding's bfloat16 values as bytes.
Row groups are short, and the footer lists the hashes, so that one image is read nearly alone.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import groups, schema_of, with_columns
from spark_bovw.common.types import Integers
from spark_bovw.errors import DamagedFileError
from spark_bovw.learning.packing import Encodings, Packed
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location, as_parquet

POINTER = schema_of("hash", "chunk")
SMALL_CHUNKS = "growing"

_GROUP_BYTES = 1 << 15
_READ_BYTES = 1 << 21
_BATCH_VALUES = 1 << 22  # Larger arrays are mapped afresh each time, which is slow.
_LEAST_BATCH = 32
_HASHES = b"hashes"


@dataclass(frozen=True)
class Root:
    """One index's folder of encodings."""

    folder: Location
    small_chunk_files: Mapping[str, str] = field(default_factory=dict)
    """For each chunk that small updates have added to, its present file in `growing/`."""

    def file(self, channel_folder: str, chunk: str) -> Location:
        copy = self.small_chunk_files.get(chunk)
        name = f"{SMALL_CHUNKS}/{copy}" if copy else f"{chunk}.parquet"
        return self.folder / channel_folder / name

    def channel_folders(self) -> list[str]:
        """The names of all folders of encodings, under any settings that the index has had."""
        return [child.name for child in self.folder.children() if child.is_folder]


@dataclass(frozen=True)
class EncodingStore:
    roots: tuple[Root, ...]
    """Where to look, in order. Only the first is written."""
    folders: Mapping[str, str]
    """The name of each channel's folder."""
    sparse: Collection[str] = ()
    """The channels whose encodings are worth compressing."""

    def read(self, rows: pa.Table, channels: Iterable[str]) -> Encodings:
        """The encodings of one or more rows of `POINTER`, in their order."""
        numbered = with_columns(rows.select(POINTER.names), row=np.arange(len(rows)))
        chunks = list(groups([numbered.sort_by("chunk")], "chunk"))
        encodings: Encodings = {}

        def fill(name: str, chunk: pa.Table) -> None:
            targets = chunk["row"].to_numpy()
            for some, values in self._values(name, chunk):
                if name not in encodings:
                    encodings[name] = np.empty((len(rows), values.shape[1]), np.uint16)
                encodings[name][targets[some]] = values

        with ThreadPoolExecutor(THREADS) as pool:
            is_far = any(root.folder.scheme for root in self.roots)
            for name in channels:
                fill(name, chunks[0])  # The first call allocates the array that the threads share.
                list((pool.map if is_far else map)(partial(fill, name), chunks[1:]))
        return encodings

    def batches(
        self, rows: pa.Table, channels: Collection[str], length: int
    ) -> Iterator[Encodings]:
        """`read`, for a few rows at a time. `length` is that of the longest encoding."""
        step = max(_LEAST_BATCH, _BATCH_VALUES // length)
        return (self.read(rows[start:][:step], channels) for start in range(0, len(rows), step))

    def held(self, chunk: pa.Table, channels: Iterable[str]) -> set[str]:
        """Return the hashes in this chunk's files that have an encoding in all the channels.

        A root other than the first is used only if it has all the chunk's rows.
        """
        wanted = {*chunk["hash"].to_pylist()}

        def in_channel(name: str) -> set[str]:
            found = (hashes_in(self._file(root, name, chunk)) for root in self.roots)
            own = next(found)
            return own if wanted <= own else next((each for each in found if wanted <= each), own)

        return set.intersection(*map(in_channel, channels))

    def missing(self, chunk: pa.Table, channels: Iterable[str]) -> pa.Table:
        """The rows of one chunk that some of the channels lack."""
        held = pa.array(self.held(chunk, channels), pa.string())
        return chunk.filter(pc.invert(pc.is_in(chunk["hash"], held)))

    def write(self, chunk: pa.Table, encodings: Encodings) -> int:
        """Add encodings to the chunk's files, and return the number of bytes written."""
        size = 0
        for name, values in encodings.items():
            file = self._file(self.roots[0], name, chunk)
            table = pa.table({"hash": chunk["hash"], "values": to_column(values)})
            with suppress(FileNotFoundError, DamagedFileError):
                table = pa.concat_tables([_without(file.read_table(), table["hash"]), table])
            size += _write(file, table, is_sparse=name in self.sparse)
        return size

    def _file(self, root: Root, channel: str, chunk: pa.Table) -> Location:
        return root.file(self.folders[channel], chunk["chunk"][0].as_py())

    def _values(self, channel: str, chunk: pa.Table) -> Iterator[tuple[Integers, Packed]]:
        for root in self.roots:
            file = self._file(root, channel, chunk)
            with suppress(FileNotFoundError, DamagedFileError), file.parquet(ahead=True) as opened:
                places = pc.index_in(chunk["hash"], _hashes(opened))
                if not places.null_count:
                    yield from _rows_at(opened, places.to_numpy())
                    return
        raise DamagedFileError(
            f"{file} is missing or damaged; delete it if it is there, and run the command that "
            "wrote that folder again, without any --only"
        )


def hashes_in(file: Location) -> set[str]:
    with suppress(FileNotFoundError, DamagedFileError), file.parquet() as opened:
        return {*_hashes(opened).to_pylist()}
    return set()


def erase(file: Location, hashes: Collection[str]) -> None:
    """Remove these hashes' rows from a chunk's file, without disturbing readers of other rows."""
    with file.parquet(ahead=True) as opened:
        rest = _without(opened.read(use_threads=False), pa.array(hashes, pa.string()))
        is_sparse = opened.metadata.row_group(0).column(1).compression != "UNCOMPRESSED"
    if len(rest):
        _write(file, rest, is_sparse=is_sparse)
    else:
        file.delete()


def to_column(rows: Packed) -> pa.Array:
    cell = pa.binary(2 * rows.shape[1])
    return pa.Array.from_buffers(cell, len(rows), [None, pa.py_buffer(rows)])


def from_column(column: pa.ChunkedArray) -> Packed:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    length = cells.type.byte_width // 2
    values = np.frombuffer(cells.buffers()[1], np.uint16, (cells.offset + len(cells)) * length)
    return values.reshape(-1, length)[cells.offset :]


def _without(table: pa.Table, hashes: pa.Array) -> pa.Table:
    return table.filter(pc.invert(pc.is_in(table["hash"], hashes))).replace_schema_metadata()


def _write(file: Location, table: pa.Table, *, is_sparse: bool) -> int:
    rows = math.ceil(_GROUP_BYTES / table["values"].type.byte_width)
    footer = {_HASHES: " ".join(table["hash"].to_pylist()).encode()}
    data = as_parquet(table, dense=() if is_sparse else ["values"], group_rows=rows, footer=footer)
    file.write(data)
    return len(data)


def _hashes(opened: Any) -> pa.Array:
    """Read a file's hashes from its footer, or from its column if the footer has none."""
    if listed := (opened.metadata.metadata or {}).get(_HASHES):
        return pa.array(listed.decode().split())
    return opened.read(["hash"], use_threads=False)["hash"].combine_chunks()


def _rows_at(opened: Any, places: Integers) -> Iterator[tuple[Integers, Packed]]:
    """Yield batches of (indices into `places`, their rows), small enough for the CPU's cache."""
    size = opened.metadata.row_group(0).num_rows
    width = opened.schema.column(1).length
    numbers, ranks = np.unique(places // size, return_inverse=True)
    step = math.ceil(_READ_BYTES / (size * width))
    for start in range(0, len(numbers), step):
        read = opened.read_row_groups(
            numbers[start:][:step].tolist(), ["values"], use_threads=False
        )
        some = np.flatnonzero(ranks // step == start // step)
        yield some, from_column(read["values"])[(ranks[some] - start) * size + places[some] % size]

"""Encodings in Parquet: a folder for each channel, a file for each chunk, a row for each image.

Rows are known by the image's content hash. A cell holds the encoding's bfloat16 values as bytes.
"""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import groups, schema_of, with_columns
from spark_bovw.common.types import Integers
from spark_bovw.errors import DamagedFileError
from spark_bovw.learning.packing import Encodings, Packed
from spark_bovw.storage.location import Location, as_parquet

POINTER = schema_of("hash", "chunk")


@dataclass(frozen=True)
class EncodingStore:
    roots: tuple[Location, ...]
    """Where to look, in order. Only the first is written."""
    folders: Mapping[str, str]
    """By channel."""
    sparse: Collection[str] = ()
    """The channels that repay compressing."""

    def read(self, rows: pa.Table, channels: Iterable[str]) -> Encodings:
        """The encodings of one or more rows of `POINTER`, in their order."""
        numbered = with_columns(rows.select(POINTER.names), row=np.arange(len(rows)))
        chunks = list(groups([numbered.sort_by("chunk")], "chunk"))
        encodings: Encodings = {}
        for name in channels:
            for chunk in chunks:
                if (found := self._find(name, chunk, ["hash", "values"])) is None:
                    raise DamagedFileError(
                        f"{self._file(self.roots[-1], name, chunk)} is missing or damaged; run the "
                        "command that wrote that folder again"
                    )
                values = from_column(found[0]["values"])
                if name not in encodings:
                    encodings[name] = np.empty((len(rows), values.shape[1]), np.uint16)
                encodings[name][chunk["row"].to_numpy()] = values[found[1]]
        return encodings

    def lacking(self, chunk: pa.Table) -> list[str]:
        """The channels that do not hold all these rows of one chunk."""
        return [name for name in self.folders if self._find(name, chunk, ["hash"]) is None]

    def write(self, chunk: pa.Table, encodings: Encodings) -> int:
        """Returns the number of bytes."""
        size = 0
        for name, values in encodings.items():
            table = pa.table({"hash": chunk["hash"], "values": to_column(values)})
            data = as_parquet(table, dense=() if name in self.sparse else ["values"])
            self._file(self.roots[0], name, chunk).write(data)
            size += len(data)
        return size

    def _file(self, root: Location, channel: str, chunk: pa.Table) -> Location:
        return root / self.folders[channel] / f"{chunk['chunk'][0]}.parquet"

    def _find(
        self, channel: str, chunk: pa.Table, columns: list[str]
    ) -> tuple[pa.Table, Integers] | None:
        for root in self.roots:
            with suppress(FileNotFoundError, DamagedFileError):
                table = self._file(root, channel, chunk).read_table(columns)
                if not (places := pc.index_in(chunk["hash"], table["hash"])).null_count:
                    return table, places.to_numpy()
        return None


def to_column(rows: Packed) -> pa.Array:
    cell = pa.binary(2 * rows.shape[1])
    return pa.Array.from_buffers(cell, len(rows), [None, pa.py_buffer(rows)])


def from_column(column: pa.ChunkedArray) -> Packed:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    length = cells.type.byte_width // 2
    return np.frombuffer(cells.buffers()[1], np.uint16, len(cells) * length).reshape(-1, length)

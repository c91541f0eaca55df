"""Encodings in Parquet: a file for each chunk, a row for each image, a column for each channel.

A cell holds the encoding's bfloat16 values as bytes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_bovw.common.arrays import Integers
from spark_bovw.common.storage import Location
from spark_bovw.learning.channel import Recipe
from spark_bovw.learning.encoding import stack
from spark_bovw.learning.packing import Encodings, Packed
from spark_bovw.store.inventory import Inventory

_PREFIX = "channel_"


def file_name(chunk: int) -> str:
    return f"part-{chunk:06}.parquet"


def write_encodings(file: Location, ids: pa.Array, encodings: Encodings, recipe: Recipe) -> None:
    columns = {_PREFIX + name: _to_column(rows) for name, rows in encodings.items()}
    dense = [_PREFIX + name for name, c in recipe.channels.items() if not c.encoder.is_histogram]
    file.write_table(pa.table({"image_id": ids} | columns), dense=dense)


@dataclass(frozen=True)
class Part:
    """Some images of one file."""

    file: Location
    offsets: Integers
    rows: Integers
    """The same images' rows in the inventory."""

    def read(self, channels: Iterable[str]) -> Encodings:
        table = self.file.read_table([_PREFIX + name for name in channels])
        return {
            name.removeprefix(_PREFIX): _from_column(table[name])[self.offsets]
            for name in table.column_names
        }

    def image_ids(self) -> list[str]:
        return list(self.file.read_table(["image_id"])["image_id"].take(self.offsets).to_pylist())


def parts_of(folder: Location, inventory: Inventory, rows: Integers) -> list[Part]:
    """Where the encodings of sorted rows are."""
    chunks, starts = np.unique(inventory.chunk_of[rows], return_index=True)
    firsts = np.searchsorted(inventory.chunk_of, chunks)
    return [
        Part(folder / file_name(chunk), some - first, some)
        for chunk, first, some in zip(chunks, firsts, np.split(rows, starts)[1:], strict=True)
    ]


def read_channel(parts: Sequence[Part], name: str) -> Packed:
    return stack(part.read([name]) for part in parts)[name]


def _to_column(rows: Packed) -> pa.Array:
    return pa.Array.from_buffers(
        pa.binary(2 * rows.shape[1]), len(rows), [None, pa.py_buffer(rows)]
    )


def _from_column(column: pa.ChunkedArray) -> Packed:
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    length = cells.type.byte_width // 2
    return np.frombuffer(cells.buffers()[1], np.uint16, len(cells) * length).reshape(-1, length)

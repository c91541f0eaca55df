"""Kernel blocks in Parquet: a file for each block, a row for each channel.

`values` runs through `row_ids` x `column_ids` in reading order, or through only the places in that
order which `places` lists. Blocks below the diagonal are not stored.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.storage.location import Location
from spark_bovw.train.kernel_sample import KernelSample

FOLDER = "blocks"


@dataclass(frozen=True)
class Block:
    row_ids: list[str]
    column_ids: list[str]
    values: Mapping[str, Floats]
    places: Integers | None = None

    def write(self, file: Location) -> None:
        count, ids = len(self.values), pa.list_(pa.string())
        columns = {
            "channel": list(self.values),
            "row_ids": pa.array([self.row_ids] * count, ids),
            "column_ids": pa.array([self.column_ids] * count, ids),
            "places": pa.array([self.places] * count, pa.list_(pa.int64())),
            "values": pa.array([v.ravel() for v in self.values.values()], pa.list_(pa.float32())),
        }
        file.write_table(pa.table(columns), dense=["values"])

    @classmethod
    def read(cls, file: Location) -> "Block":
        table = file.read_table()
        values = zip(table["channel"].to_pylist(), table["values"].to_numpy(), strict=True)
        ids = (table[side][0].as_py() for side in ("row_ids", "column_ids"))
        return cls(next(ids), next(ids), dict(values), table["places"].to_numpy()[0])


def places_of(rows: Integers, columns: Integers, pairs: Integers) -> tuple[Integers, Integers]:
    """Which of the pairs (lower, higher) fall in a block, and their places there."""
    left, right = pairs.T
    inside = (rows[0] <= left) & (left <= rows[-1]) & (columns[0] <= right) & (right <= columns[-1])
    places = np.searchsorted(rows, left[inside]) * len(columns)
    return np.flatnonzero(inside), places + np.searchsorted(columns, right[inside])


class Blocks:
    """All blocks between a compared's rows, read one at a time."""

    def __init__(self, compared: KernelSample) -> None:
        folder = compared.folder / FOLDER
        self._files = [folder / c.name for c in folder.children() if c.name.startswith("block-")]
        self._row_of = {
            name: row for row, name in enumerate(compared.table["image_id"].to_pylist())
        }

    def look_up(self, pairs: Integers, channels: Sequence[str]) -> Floats:
        """(pairs, channels): the similarity of each pair of rows (lower, higher)."""
        found = np.full((len(pairs), len(channels)), np.nan, np.float32)
        for rows, columns, block in self._read():
            inside, places = places_of(rows, columns, pairs)
            if block.places is not None:
                places = np.searchsorted(block.places, places)
            found[inside] = np.column_stack([block.values[name][places] for name in channels])
        assert not np.isnan(found).any(), "a kernel block is missing"
        return found

    def fuse(self, wanted: Integers, weights: Mapping[str, float]) -> Floats:
        """The weighted sum of the channels between sorted rows, in float64."""
        gram = np.empty((len(wanted), len(wanted)))
        for rows, columns, block in self._read():
            kept = np.ix_(np.isin(rows, wanted), np.isin(columns, wanted))
            down, across = np.isin(wanted, rows), np.isin(wanted, columns)
            parts = ((name, block.values[name].reshape(len(rows), -1)[kept]) for name in weights)
            fused = fuse(parts, weights, (down.sum(), across.sum()))
            gram[np.ix_(down, across)], gram[np.ix_(across, down)] = fused, fused.T
        return gram

    def _read(self) -> Iterator[tuple[Integers, Integers, Block]]:
        for block in map(Block.read, self._files):
            rows, columns = (
                [self._row_of[i] for i in ids] for ids in (block.row_ids, block.column_ids)
            )
            yield np.array(rows), np.array(columns), block

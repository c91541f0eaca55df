"""The training images between which kernels are computed, and those kernels' blocks on storage.

For the exact solver these are all the images, and for the scalable one a bounded sample. Their
encodings are gathered into *stripes*: runs of rows, each of which is one side of some blocks.

A block is a Parquet file with a row for each channel. `values` runs through `row_ids` x
`column_ids`, or through only the `places` in that order. None below the diagonal is stored.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import groups, mask_of
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import Index
from spark_bovw.learning.fusion.opa import WeightOptions, draw_triplets, triplet_pairs
from spark_bovw.learning.kernels.base import fuse
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.splitting import draw_folds, thinned
from spark_bovw.storage.location import Location
from spark_bovw.train.inventory import Inventory

SAMPLE_FILE = "pool.parquet"
FOLDER = "blocks"


@dataclass(frozen=True)
class KernelSample:
    folder: Location
    table: pa.Table
    """`image_id`, `hash`, `label`, `labels`, `unit`; `chunk`, its stripe; `repeats`, as bits."""
    classes: Sequence[str]
    """The strata."""
    channels: Sequence[str]
    seed: int

    @classmethod
    def open(cls, folder: Location, classes: Sequence[str], settings: Settings) -> "KernelSample":
        table = (folder / SAMPLE_FILE).read_table()
        return cls(folder, table, classes, [*settings.channels], settings.seed)

    @cached_property
    def labels(self) -> Integers:
        numbers: Integers = pc.index_in(self.table["label"], pa.array(self.classes)).to_numpy()
        return numbers

    @property
    def store(self) -> EncodingStore:
        return EncodingStore((self.folder / "sides",), {name: name for name in self.channels})

    def rows(self, repeat: int) -> Integers:
        return np.flatnonzero(self.table["repeats"].to_numpy() >> repeat & 1)

    def targets(self, tags: Sequence[str] | None) -> Array:
        return self.labels if tags is None else mask_of(self.table["labels"], tags)

    def column(self, name: str, rows: Integers) -> list[str]:
        return list(self.table[name].take(rows).to_pylist())

    def thin(self, rows: Integers, count: int) -> Integers:
        """A seeded, stratified choice of at most `count` of the rows."""
        return rows[thinned(self.labels[rows], self.column("hash", rows), count, self.seed)]

    def folds(self, repeat: int, count: int) -> Integers:
        rows = self.rows(repeat)
        return draw_folds(self.labels[rows], self.column("unit", rows), count, self.seed, repeat)

    def triplets(self, repeat: int, options: WeightOptions) -> Integers:
        """(triplets, 3) places in `rows`."""
        return draw_triplets(self.labels[self.rows(repeat)], options.needed, self.seed, repeat)

    def triplet_pairs(self, repeat: int, options: WeightOptions) -> Integers:
        """The triplets' pairs, as rows (lower, higher)."""
        return np.sort(self.rows(repeat)[triplet_pairs(self.triplets(repeat, options))], axis=1)

    def read(self, rows: Integers, channels: Sequence[str]) -> Encodings:
        return self.store.read(self.table.take(rows), channels)

    def batches(self, rows: Integers, channels: Sequence[str]) -> Iterator[Encodings]:
        """The encodings of sorted rows, a stripe at a time."""
        return (
            self.store.read(stripe, channels) for stripe in groups([self.table.take(rows)], "chunk")
        )


class Training(NamedTuple):
    """What the stages after `kernels` work from."""

    images: Inventory
    stored: Index
    sample: KernelSample
    settings: Settings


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
    """All blocks between a sample's rows, read one at a time."""

    def __init__(self, sample: KernelSample) -> None:
        folder = sample.folder / FOLDER
        self._files = [folder / c.name for c in folder.children() if c.name.startswith("block-")]
        self._row_of = {name: row for row, name in enumerate(sample.table["image_id"].to_pylist())}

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

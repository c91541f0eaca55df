"""The training images between which kernels are computed, as numbered rows.

For the exact solver these are all of them, and for the scalable one a bounded sample. Their
encodings are gathered into *stripes*: runs of rows, each of which is one side of some blocks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import groups, mask_of
from spark_bovw.common.types import Array, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.learning.fusion.opa import WeightOptions, draw_triplets, triplet_pairs
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.splitting import draw_folds, thinned
from spark_bovw.storage.location import Location

_FILE = "pool.parquet"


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
    def write(
        cls, folder: Location, table: pa.Table, classes: Sequence[str], settings: Settings
    ) -> "KernelSample":
        (folder / _FILE).write_table(table)
        return cls.open(folder, classes, settings)

    @classmethod
    def open(cls, folder: Location, classes: Sequence[str], settings: Settings) -> "KernelSample":
        return cls(
            folder, (folder / _FILE).read_table(), classes, [*settings.channels], settings.seed
        )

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

"""The training images between which kernels are computed.

For the exact solver these are all the images, and for the scalable one a bounded sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import mask_of
from spark_bovw.common.types import Array, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.learning.fusion.opa import WeightOptions, draw_triplets, triplet_pairs
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.splitting import draw_folds, thinned
from spark_bovw.storage.location import Location
from spark_bovw.train.kernel_blocks import Blocks

SAMPLE_FILE = "pool.parquet"


@dataclass(frozen=True)
class KernelSample:
    folder: Location
    table: pa.Table
    """`image_id`, `hash`, `label`, `labels`, `unit`, `chunk`; and `repeats`, as bits."""
    classes: Sequence[str]
    """The values of `label`: the classes, or with tags, the images' rarest tags."""
    store: EncodingStore
    seed: int
    longest: int
    """The length of its longest encoding."""

    @classmethod
    def open(
        cls, folder: Location, classes: Sequence[str], store: EncodingStore, settings: Settings
    ) -> "KernelSample":
        table = (folder / SAMPLE_FILE).read_table()
        return cls(folder, table, classes, store, settings.seed, max(settings.lengths.values()))

    @cached_property
    def labels(self) -> Integers:
        numbers: Integers = pc.index_in(self.table["label"], pa.array(self.classes)).to_numpy()
        return numbers

    @property
    def channels(self) -> list[str]:
        return list(self.store.folders)

    def blocks(self) -> Blocks:
        return Blocks(self.folder, self.table["image_id"].to_pylist())

    def rows(self, repeat: int) -> Integers:
        return np.flatnonzero(self.table["repeats"].to_numpy() & (1 << repeat))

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
        """Return (triplets, 3) indices into `rows(repeat)`."""
        return draw_triplets(self.labels[self.rows(repeat)], options.needed, self.seed, repeat)

    def triplet_pairs(self, repeat: int, options: WeightOptions) -> Integers:
        """The triplets' pairs, as rows (lower, higher)."""
        return np.sort(self.rows(repeat)[triplet_pairs(self.triplets(repeat, options))], axis=1)

    def read(self, rows: Integers, channels: Sequence[str]) -> Encodings:
        return self.store.read(self.table.take(rows), channels)

    def batches(self, rows: Integers, channels: Sequence[str]) -> Iterator[Encodings]:
        return self.store.batches(self.table.take(rows), channels, self.longest)

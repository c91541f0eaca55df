"""The inventory as later stages see it: the images that train or test, as numbered rows."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import SCHEMA, cut
from spark_bovw.common.arrays import Array, Integers
from spark_bovw.common.randomness import name_keys, shuffle_keys
from spark_bovw.learning.splitting import stratified_sample

FILE = "inventory.parquet"


class Inventory:
    def __init__(self, table: pa.Table, seed: int) -> None:
        self.table = table.filter(pc.field("chunk") >= 0).sort_by("chunk").combine_chunks()
        self._seed = seed
        self.chunk_of: Integers = self.table["chunk"].to_numpy()
        self.repeats = int(self._column("trains").max()).bit_length()
        self.classes: list[str] = sorted(self._labels_of(self.training(0)))
        self.untrained: list[str] = sorted(self._labels_of(self.test(0)) - set(self.classes))
        """Classes that a given split has only on its test side. They are numbered last."""
        names = pa.array(self.classes + self.untrained)
        self.labels: Integers = pc.index_in(self.table["label"], names).to_numpy()

    def __len__(self) -> int:
        return len(self.table)

    def training(self, repeat: int, *, sample: bool = False) -> Integers:
        return self._rows("trains", repeat, sample)

    def test(self, repeat: int, *, sample: bool = False) -> Integers:
        return self._rows("tests", repeat, sample)

    def thin(self, rows: Integers, count: int) -> Integers:
        """A seeded, stratified choice of at most `count` of the rows."""
        keys = shuffle_keys(name_keys(self.image_ids(rows)), self._seed, "thin")
        return rows[stratified_sample(self.labels[rows], keys, count)]

    def units(self, rows: Integers, repeat: int) -> Array:
        """Shuffled keys, equal for images that must stay together."""
        return shuffle_keys(self._column("unit")[rows].view(np.uint64), self._seed, "folds", repeat)

    def image_ids(self, rows: Integers) -> list[str]:
        return list(self.table["image_id"].take(rows).to_pylist())

    def entries(self, rows: Integers) -> pa.Table:
        """All that a task needs to read these images."""
        return self._readable.take(rows)

    def chunks(self, rows: Integers | None = None) -> list[pa.Table]:
        """The entries of sorted rows, or of all, by chunk."""
        rows = np.arange(len(self)) if rows is None else rows
        return cut(self.entries(rows), np.unique(self.chunk_of[rows], return_index=True)[1])

    @cached_property
    def _readable(self) -> pa.Table:
        return self.table.select([*SCHEMA.names, "image_id", "hash", "chunk"])

    def _column(self, name: str) -> Integers:
        values: Integers = self.table[name].to_numpy()
        return values

    def _rows(self, side: str, repeat: int, sample: bool) -> Integers:
        bits = self._column(side) & (self._column("samples") if sample else -1)
        return np.flatnonzero(bits >> repeat & 1)

    def _labels_of(self, rows: Integers) -> set[str]:
        return set(self.table["label"].take(rows).unique().to_pylist())

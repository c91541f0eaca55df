"""A run's inventory: a row for each listed file, and the counts that the driver keeps of it.

`trains` and `tests` have a bit for each repeat. A `unit` is a set of images that stay in one split.
`given_split` is the split that the archive or a table stated, and `split` the one that was used.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from spark_bovw.archive import entries
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Integers, Json
from spark_bovw.engine import Engine, OnBatches, Table, by_chunk, read_table
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.encodings import POINTER
from spark_bovw.storage.location import Location

SCHEMA = schema_of(
    "image_id",
    "location",
    entries.SCHEMA,
    POINTER,
    "label_source",
    "given_split",
    labels=list[str],
    unit=str,
    trains=int,
    tests=int,
)


@dataclass(frozen=True)
class Inventory:
    table: Location
    counts: Json
    """The manifest of `ingest`."""
    accepted: Callable[[], Table]
    """Gives the accepted rows, cached."""

    @classmethod
    def open(cls, engine: Engine, table: Location, counts: Json) -> "Inventory":
        engine.expect(counts["images"]["listed"])
        rows = engine.lazily(lambda: read_table(engine, table, SCHEMA).where(IS_ACCEPTED).cache())
        return cls(table, counts, rows)

    def rows_in(self, split: Literal["trains", "tests"], repeat: int = 0) -> Table:
        return self.accepted().where(in_repeat(split, repeat))

    def by_chunk(self, function: OnBatches, rows: Table, schema: pa.Schema) -> Table:
        """Apply a quick function of the encodings to some of the rows, chunk by chunk."""
        return by_chunk(function, rows, self.counts["chunks"], schema, per_core=2)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, or of the tags if the images have tags."""
        return list(self.counts["classes"])

    @property
    def has_tags(self) -> bool:
        return "strata" in self.counts

    @property
    def strata(self) -> list[str]:
        """The training images' values of `label`. With tags, that is an image's rarest."""
        return list(self.counts.get("strata", self.classes))

    @property
    def untrained(self) -> list[str]:
        """Classes that a given split has only among its test images."""
        return list(self.counts["untrained"])

    @property
    def repeats(self) -> range:
        return range(len(self.counts["tests"]))

    def class_sizes(self, repeat: int) -> Integers:
        """Return the number of training images in each class."""
        return np.array(self.counts["class_sizes"][repeat])

    def training_count(self, repeat: int = 0) -> int:
        return int(self.counts["trains"][repeat])

    def test_count(self, repeat: int = 0) -> int:
        return int(self.counts["tests"][repeat])


def in_repeat(column: str, repeat: int) -> str:
    """The condition that `trains` or `tests` has a repeat's bit."""
    return f"({column} & {1 << repeat}) != 0"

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
from spark_bovw.common.types import Integers
from spark_bovw.engine import Engine, OnBatches, Table, by_chunk, read_table
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.encodings import POINTER
from spark_bovw.storage.location import Location
from spark_bovw.train.stage_records import Ingested

FOR_THE_INDEX = "indexed.parquet"
"""A file beside the inventory, with the rows that `encode` commits to the run's own index."""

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
    ingested: Ingested
    accepted: Callable[[], Table]
    """Gives the accepted rows, cached."""

    @classmethod
    def open(cls, engine: Engine, table: Location, ingested: Ingested) -> "Inventory":
        engine.expect(ingested.census.images.listed)
        rows = engine.lazily(lambda: read_table(engine, table, SCHEMA).where(IS_ACCEPTED).cache())
        return cls(table, ingested, rows)

    def rows_in(self, split: Literal["trains", "tests"], repeat: int = 0) -> Table:
        return self.accepted().where(in_repeat(split, repeat))

    def by_chunk(self, function: OnBatches, rows: Table, schema: pa.Schema) -> Table:
        """Apply a quick function of the encodings to some of the rows, chunk by chunk."""
        return by_chunk(function, rows, self.ingested.placement.chunks, schema, per_core=2)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, or of the tags if the images have tags."""
        return self.ingested.split.classes

    @property
    def has_tags(self) -> bool:
        return self.ingested.split.strata is not None

    @property
    def strata(self) -> list[str]:
        """The training images' values of `label`. With tags, that is an image's rarest."""
        return self.ingested.split.strata or self.classes

    @property
    def untrained(self) -> list[str]:
        """Classes that a given split has only among its test images."""
        return self.ingested.split.untrained

    @property
    def repeats(self) -> range:
        return range(len(self.ingested.split.tests))

    def class_sizes(self, repeat: int) -> Integers:
        """Return the number of training images in each class."""
        return np.array(self.ingested.split.class_sizes[repeat])

    def training_count(self, repeat: int = 0) -> int:
        return self.ingested.split.trains[repeat]

    def test_count(self, repeat: int = 0) -> int:
        return self.ingested.split.tests[repeat]


def in_repeat(column: str, repeat: int) -> str:
    """The condition that `trains` or `tests` has a repeat's bit."""
    return f"({column} & {1 << repeat}) != 0"

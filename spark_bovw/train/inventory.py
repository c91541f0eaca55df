"""A run's inventory: a row for each listed file, and the counts that the driver keeps of it.

`trains` and `tests` have a bit for each repeat. A `unit` is a set of images that stay in one split.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from spark_bovw.archive import entries
from spark_bovw.common.types import Integers, Json
from spark_bovw.index.encodings import POINTER
from spark_bovw.storage.location import Location

SCHEMA = pa.schema(
    [
        *(pa.field(name, pa.string()) for name in ("image_id", "location")),
        *entries.SCHEMA,
        *POINTER,
        pa.field("labels", pa.list_(pa.string())),
        pa.field("unit", pa.string()),
        *(pa.field(name, pa.int64()) for name in ("trains", "tests")),
    ]
)


@dataclass(frozen=True)
class Inventory:
    table: Location
    counts: Json
    """The manifest of `ingest`."""

    @property
    def rows(self) -> int:
        return int(self.counts["images"]["listed"])

    @property
    def classes(self) -> list[str]:
        """Or the tags."""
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
        """The training images of each class."""
        return np.array(self.counts["class_sizes"][repeat])

    def training_count(self, repeat: int = 0) -> int:
        return int(self.counts["trains"][repeat])

    def test_count(self, repeat: int = 0) -> int:
        return int(self.counts["tests"][repeat])

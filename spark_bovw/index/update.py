"""What a job gives its index: the images to describe, and the change to the ledger's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.engine import Table
from spark_bovw.index.chunks import Placement
from spark_bovw.index.state import IndexState
from spark_bovw.ledger import Ledger


class Split(NamedTuple):
    """A run's first split. Its index learns from the training images alone."""

    trains: str
    """The SQL condition that selects the training images."""
    tests: str
    training_count: int


class Due(NamedTuple):
    """Images that may lack some work."""

    rows: Table
    chunks: int
    """About how many chunks they lie in."""


@dataclass(frozen=True, kw_only=True)
class AcceptedImages:
    """The images that the index will have, and that can be read.

    A step asks for their rows only if it has work to do, as making a table costs a query.
    """

    count: int
    placement: Placement
    all: Callable[[], Table]
    maybe_undescribed: Callable[[], Table]
    """Returns those that may lack encodings under the settings that the index had."""
    split: Split | None = None

    @property
    def learnable_count(self) -> int:
        return self.split.training_count if self.split else self.count

    def learnable(self) -> Table:
        """The images that dictionaries and the PCA may learn from."""
        if self.split is None:
            return self.all()
        return self.all().where(self.split.trains).with_columns(group="unit")

    def due(self, *, is_rest_done: bool) -> Due:
        """The images that a step must look at. `is_rest_done` says that it has done the others."""
        if is_rest_done:
            return Due(self.maybe_undescribed(), self.placement.chunks)
        return Due(self.all(), max(self.placement.chunks, self.count // CHUNK_IMAGES))


@dataclass(frozen=True, kw_only=True)
class Update:
    draft: Ledger[IndexState]
    """The ledger with the `fresh` rows in the place of the `stale` ones."""
    stale: Table | None
    fresh: Table

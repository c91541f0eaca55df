"""Each picture's nearest neighbours, among the pictures of its own update and of earlier ones.

A *seeker* is a picture whose neighbours are wanted. Many seekers are joined with the other pictures
on the cell that they fall in. A few seekers are sent to every task instead. Both ways give the same
pairs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.common.arrow import Batches, groups, schema_of, with_columns
from spark_bovw.common.randomness import name_keys
from spark_bovw.common.types import Array, Floats
from spark_bovw.engine import OnBatches, Table, by_chunk, count_of
from spark_bovw.index.encodings import from_column, to_column
from spark_bovw.index.sampling import seeded_order
from spark_bovw.learning.search.copies import Cells, nearest_by_age

NEAREST = 3
FEW_SEEKERS = 20_000
# Neighbours as similar as this do not count, or a few versions of a thumbnail would take each
# other's places, and never meet the original.
_TWINS = 0.85
_MOST = 16
_ORDINARY = 8  # The neighbour of this rank shows how similar an unrelated picture can be.
_HELD = 50_000  # vectors that a task compares with a few seekers at a time
_SAMPLED = schema_of("hash", vector=bytes)
_DEALT = schema_of(_SAMPLED, added=int, cell=int, seeks=bool)
_NEAR = schema_of("left", "right", is_peer=bool, similarity=float)

Reading = Callable[[pa.Table], Floats]
"""Gives the vectors of one chunk's pictures."""


@dataclass(frozen=True)
class Source:
    """How tasks get some pictures' vectors."""

    columns: Sequence[str]
    read: Reading

    def apply(self, function: OnBatches, pictures: Table, count: int, schema: pa.Schema) -> Table:
        """Apply the function in tasks to about `count` pictures, a chunk at a time."""
        rows = pictures.select("hash", "chunk", "added", *self.columns)
        return by_chunk(function, rows, math.ceil(count / CHUNK_IMAGES), schema, per_core=2)


@dataclass(frozen=True)
class Space:
    members: Table
    count: int
    of_members: Source
    of_seekers: Source
    cells: Cells

    @classmethod
    def of(
        cls, members: Table, of_members: Source, of_seekers: Source, seed: int
    ) -> "Space | None":
        """Learn the cells from the earliest updates that hold at least half the pictures.

        The cells therefore stay the same until the index has doubled, or a sampled picture is
        removed.
        """
        sizes = sorted(members.group_by("added", size="count(*)").rows())
        count = sum(row.size for row in sizes)
        if not count:
            return None
        power = 1 << count.bit_length() - 1
        totals = zip(sizes, accumulate(row.size for row in sizes), strict=True)
        early = members.where(f"added <= {next(row.added for row, n in totals if n >= power)}")
        expected = power * 3 // 2
        size = Cells.sample_size(expected)
        chosen = early.top(size, seeded_order("hash", seed)).cache()
        found = of_members.apply(partial(_sampled, of_members.read), chosen, count, _SAMPLED).rows()
        sample = np.array([np.frombuffer(row.vector, np.float32) for row in sorted(found)])
        return cls(members, count, of_members, of_seekers, Cells.fit(sample, expected, seed))

    def near(self, seekers: Table) -> Table:
        """Rows of `_NEAR`, for the nearest of a seeker's older neighbours and of its peers.

        `rank` counts within either kind. `is_nearest` is false for those that are here only to
        measure `lead`: the share of the way from an ordinary neighbour's similarity to 1.
        """
        count = seekers.count()
        cells = self.cells
        deal = partial(_dealt, cells, self.of_seekers.read, True)
        seeking = self.of_seekers.apply(deal, seekers, count, _DEALT)
        deal = partial(_dealt, cells, self.of_members.read, False)
        if count <= FEW_SEEKERS:
            task = partial(_nearest_to_few, seeking.collect(_DEALT), deal)
            near = self.of_members.apply(
                task, self.members.where(str(count > 0)), self.count, _NEAR
            )
        else:
            dealt = self.of_members.apply(deal, self.members, self.count, _DEALT).union(seeking)
            tasks = seekers.engine.task_count(int(cells.cuts.sum()))
            near = dealt.in_groups(tasks, "cell").apply(_nearest_in_cells, _NEAR)
        in_order = "OVER (PARTITION BY `left`, is_peer ORDER BY similarity DESC, `right`)"
        near = near.with_columns(
            rank=f"row_number() {in_order}",
            counted=f"{count_of(f'similarity < {_TWINS}e0')} {in_order}",
        )
        is_nearest = f"counted <= {NEAREST} AND rank <= {_MOST}"
        near = near.where(f"({is_nearest}) OR rank <= {_ORDINARY}")
        of_seeker = "OVER (PARTITION BY `left`, is_peer)"
        ordinary = f"max(if(rank = {_ORDINARY}, similarity, NULL)) {of_seeker}"
        near = near.with_columns(is_nearest=is_nearest, ordinary=ordinary)
        lead = "(similarity - ordinary) / greatest(1 - ordinary, 1e-6)"
        return near.with_columns(lead=f"coalesce({lead}, 1e0)").drop("ordinary")


def _sampled(read: Reading, chunks: Batches) -> Batches:
    return (with_columns(chunk, vector=[*map(bytes, read(chunk))]) for chunk in chunks)


def _dealt(cells: Cells, read: Reading, seeks: bool, chunks: Batches) -> Batches:
    for chunk in chunks:
        vectors = read(chunk)
        rows = chunk.select(["hash", "added"])
        rows = with_columns(rows, vector=to_column(cells.whitened(vectors).view(np.uint16)))
        places = cells.of(vectors, name_keys(chunk["hash"].to_pylist()))
        for cell in places.T[: None if seeks else 1]:
            yield with_columns(rows, cell=cell, seeks=seeks).select(_DEALT.names).cast(_DEALT)


def _nearest_to_few(seeking: pa.Table, deal: OnBatches, chunks: Batches) -> Batches:
    dealt = iter(deal(chunks))
    while some := list(islice(dealt, _HELD // CHUNK_IMAGES)):
        yield from _nearest_in_cells(iter([pa.concat_tables([*some, seeking]).sort_by("cell")]))


def _nearest_in_cells(dealt: Batches) -> Batches:
    for cell in groups(dealt, "cell"):
        members = cell.filter(pc.invert(cell["seeks"])).sort_by("hash")
        seekers = cell.filter(cell["seeks"])
        if len(members) and len(seekers):
            similarities, places = nearest_by_age(*_arrays(members), *_arrays(seekers), _MOST + 1)
            itself = pc.index_in(seekers["hash"], members["hash"]).fill_null(-1).to_numpy()
            is_other = (places >= 0) & (places != itself[:, None, None])
            counted = np.cumsum(is_other & (similarities < _TWINS), axis=2)
            ranks = np.cumsum(is_other, axis=2)
            found = np.nonzero(is_other & ((counted <= NEAREST) | (ranks <= _ORDINARY)))
            ends = seekers["hash"].take(found[0]), members["hash"].take(places[found])
            yield pa.table([*ends, found[1] == 1, similarities[found]], names=_NEAR.names)


def _arrays(rows: pa.Table) -> tuple[Array, Array]:
    vectors = from_column(rows["vector"].cast(pa.binary(len(rows["vector"][0].as_py()))))
    return vectors.view(np.int16), np.array(rows["added"])

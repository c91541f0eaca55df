"""An index's vectors, as searches and other queries read them.

They lie on *shelves*. A shelf is one part of the ledger, with the same part of `vectors/`, which
has a row for each of its accepted images, in order. In a large index it also has a faiss shard.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import FLAT, OK
from spark_bovw.archive.placed import PLACED
from spark_bovw.common.randomness import digest, name_keys, shuffle_keys
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import InputError
from spark_bovw.learning.search import nearest
from spark_bovw.learning.vectors import Shortener
from spark_bovw.store.formats import SUCCESS
from spark_bovw.store.index import INDEXED, VECTORS, Index
from spark_bovw.store.runs import open_index
from spark_bovw.store.tables import padded, part_name

PUBLIC = pa.schema({"image_id": pa.string(), "vector": pa.list_(pa.float32())})
SHELVED = pa.schema([*PLACED, *map(INDEXED.field, ("chunk", "detail"))])
SIGNED = SHELVED.append(INDEXED.field("signature"))

_SAMPLED_SHELVES = 32
_FROM_ONE_CHUNK = 16  # images of a sample, since their encodings are read a chunk at a time


class Sample(NamedTuple):
    images: pa.Table
    """Rows of `SHELVED`."""
    vectors: Floats

    def take(self, rows: Integers) -> "Sample":
        return Sample(self.images.take(rows), self.vectors[rows])

    def pictures(self) -> "Sample":
        """One of each set of exact copies, and none that is flat, unless all are."""
        hashes, details = self.images["hash"], self.images["detail"]
        rows = pc.index_in(hashes.unique(), hashes).to_numpy()
        is_flat = pc.equal(details, FLAT).fill_null(False).to_numpy()[rows]
        return self.take(rows if is_flat.all() else rows[~is_flat])

    def thinned(self, count: int, seed: int) -> "Sample":
        own, chunks = (
            shuffle_keys(name_keys(self.images[name].to_pylist()), seed, "sample")
            for name in ("image_id", "chunk")
        )
        is_elsewhere = np.isin(chunks, np.unique(chunks)[1 + count // _FROM_ONE_CHUNK :])
        return self.take(np.sort(np.lexsort((own, is_elsewhere))[:count]))

    def by_chunks(self, size: int) -> Iterator["Sample"]:
        """In runs of `size` images, whose encodings lie together."""
        order = pc.sort_indices(self.images["chunk"]).to_numpy()
        return (self.take(order[start : start + size]) for start in range(0, len(order), size))

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        vectors = [part.vectors for part in parts if len(part.vectors)] or [parts[0].vectors]
        return cls(pa.concat_tables(part.images for part in parts), np.concatenate(vectors))


@dataclass(frozen=True)
class Shelf:
    ledger_part: Location
    vectors_part: Location
    shard: Location
    rows: int
    """Of the ledger, so with the files that are no images."""

    def images(self, columns: Sequence[str] = tuple(SHELVED.names)) -> pa.Table:
        rows = padded(self.ledger_part.read_table([*columns, "status"]), SIGNED)
        return rows.filter(pc.field("status") == OK).select(columns)

    def vectors(self) -> Floats:
        column = self.vectors_part.read_table(["vector"])["vector"].combine_chunks()
        values: Floats = column.flatten().to_numpy()
        return values.reshape(len(column), len(values) // max(1, len(column)))

    def whole(self) -> Sample:
        return Sample(self.images(), self.vectors())

    def search(self) -> nearest.Search:
        if self.shard.stat():
            return nearest.open_shard(self.shard.read())
        return partial(nearest.exactly, self.vectors())


def open_finished(location: Location, *, with_vectors: bool = True) -> Index:
    """What `--index` names, for a query."""
    index = open_index(location)
    lacks_vectors = with_vectors and not (index.folder.root / VECTORS / SUCCESS).stat()
    if lacks_vectors or not index.is_finished():
        raise InputError(
            f"{location} is unfinished or has no encodings; run the command that wrote it again"
        )
    return index


def shelves_of(index: Index) -> list[Shelf]:
    folder, ledger = index.folder, index.folder.ledger()
    return [
        Shelf(
            ledger.folder / part.name,
            folder.root / VECTORS / part_name(number),
            folder / "search" / f"{digest(part.name, index.vectors)}.faiss",
            part.rows,
        )
        for number, part in sorted(ledger.parts.items())
    ]


def quotas(shelves: Sequence[Shelf], count: int) -> list[tuple[Shelf, int]]:
    """For a sample of about `count` images: some shelves, and how many each gives."""
    chosen = shelves[:: -(-len(shelves) // _SAMPLED_SHELVES)]
    total = sum(shelf.rows for shelf in chosen)
    return [(shelf, -(-count * shelf.rows // total)) for shelf in chosen]


def pca_file(index: Index) -> Location | None:
    files = (root / index.vectors / "pca.npz" for root in index.roots if index.vectors)
    return next((file for file in files if file.stat()), None)


def require_pca(index: Index) -> Location:
    if (file := pca_file(index)) is None:
        raise InputError(f"the index that {index.folder.root} was made from has changed or is gone")
    return file


@lru_cache(1)
def load_shortener(file: Location) -> Shortener:
    arrays = file.read_arrays()
    return Shortener(arrays["signs"], arrays["mean"], arrays["directions"])

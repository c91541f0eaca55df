"""An index's vectors, as searches and other queries read them.

They lie in *segments*. A segment is one part of the ledger, with the same part of `vectors/`, which
has a row for each of its accepted images, in order. In a large index it also has a faiss file.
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
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.randomness import digest, name_keys, shuffle_keys
from spark_bovw.common.types import Floats, Integers
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.folder import VECTORS, Index
from spark_bovw.learning.search import nearest
from spark_bovw.learning.vectors import VectorProjection
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import part_name

PUBLIC = schema_of("image_id", vector=pa.list_(pa.float32()))
SEGMENT_ROWS = schema_of(PLACED, "chunk", "detail")
SIGNED = schema_of(SEGMENT_ROWS, signature=bytes)

_SAMPLED_SEGMENTS = 32
_FROM_ONE_CHUNK = 16  # images of a sample, since their encodings are read a chunk at a time


class Sample(NamedTuple):
    images: pa.Table
    """Rows of `SEGMENT_ROWS`."""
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
class Segment:
    ledger_part: Location
    vectors_part: Location
    faiss_file: Location
    rows: int
    """Of the ledger, so with the files that are no images."""

    def images(self, columns: Sequence[str] = tuple(SEGMENT_ROWS.names)) -> pa.Table:
        rows = padded(self.ledger_part.read_table([*columns, "status"]), SIGNED)
        return rows.filter(pc.field("status") == OK).select(columns)

    def vectors(self) -> Floats:
        column = self.vectors_part.read_table(["vector"])["vector"].combine_chunks()
        values: Floats = column.flatten().to_numpy()
        return values.reshape(len(column), len(values) // max(1, len(column)))

    def whole(self) -> Sample:
        return Sample(self.images(), self.vectors())

    def search(self) -> nearest.Search:
        if self.faiss_file.stat():
            return nearest.open_faiss(self.faiss_file.read())
        return partial(nearest.exactly, self.vectors())


def segments_of(index: Index) -> list[Segment]:
    folder, ledger = index.folder, index.folder.ledger()
    return [
        Segment(
            ledger.folder / part.name,
            folder.root / VECTORS / part_name(number),
            folder / "search" / f"{digest(part.name, index.vectors)}.faiss",
            part.rows,
        )
        for number, part in sorted(ledger.parts.items())
    ]


def quotas(segments: Sequence[Segment], count: int) -> list[tuple[Segment, int]]:
    """For a sample of about `count` images: some segments, and how many each gives."""
    chosen = segments[:: -(-len(segments) // _SAMPLED_SEGMENTS)]
    total = sum(segment.rows for segment in chosen)
    return [(segment, -(-count * segment.rows // total)) for segment in chosen]


def segment_sample(engine: Engine, segments: Sequence[Segment], count: int, seed: int) -> Sample:
    """About `count` of an index's images, with their vectors."""
    return Sample.join(engine.map(partial(_from_segment, seed), quotas(segments, count)))


def _from_segment(seed: int, quota: tuple[Segment, int]) -> Sample:
    return quota[0].whole().thinned(quota[1], seed)


def pca_file(index: Index) -> Location | None:
    files = (root / index.vectors / "pca.npz" for root in index.roots if index.vectors)
    return next((file for file in files if file.stat()), None)


def require_pca(index: Index) -> Location:
    if (file := pca_file(index)) is None:
        places = ", ".join(str(each.parent.parent) for each in index.lenders) or index.folder.root
        raise InputError(
            f"{index.folder.root} needs the index at {places}, which has changed or is gone. Run "
            "the command that wrote it again, with the index's new place as --index"
        )
    return file


@lru_cache(1)
def load_projection(file: Location) -> VectorProjection:
    arrays = file.read_arrays()
    return VectorProjection(arrays["signs"], arrays["mean"], arrays["directions"])

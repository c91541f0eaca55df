"""An index's images and vectors, as queries read them: a segment at a time, or a sample."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import FLAT, OK
from spark_bovw.archive.items import ITEM
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import digest, generator
from spark_bovw.common.types import Floats, Integers
from spark_bovw.errors import DamagedFileError, InputError
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import VECTORS, Snapshot
from spark_bovw.learning.packing import at_unit_length, unpack
from spark_bovw.learning.search import nearest
from spark_bovw.learning.vectors import VectorProjection
from spark_bovw.ledger import PublicTable
from spark_bovw.storage.location import Location, damaged

SEGMENT_ROWS = schema_of(ITEM, "chunk", "detail")

_RUN = 16  # images that a sample takes together, since their encodings lie side by side


class Sample(NamedTuple):
    images: pa.Table
    """Rows of `SEGMENT_ROWS`."""
    vectors: Floats

    def take(self, rows: Integers) -> "Sample":
        return Sample(self.images.take(rows), self.vectors[rows])

    def pictures(self) -> "Sample":
        """Keep one of each set of exact copies, and drop the flat images unless all are flat."""
        hashes = self.images["hash"]
        rows = pc.index_in(hashes.unique(), hashes).to_numpy()
        is_flat = pc.equal(self.images["detail"], FLAT).fill_null(False).to_numpy()[rows]
        return self.take(rows if is_flat.all() else rows[~is_flat])

    def by_chunks(self, size: int) -> Iterator["Sample"]:
        """Split the sample into batches of `size` images, in the order of their chunks."""
        order = pc.sort_indices(self.images["chunk"]).to_numpy()
        return (self.take(order[start : start + size]) for start in range(0, len(order), size))

    @classmethod
    def join(cls, parts: Sequence["Sample"]) -> "Sample":
        vectors = [part.vectors for part in parts if len(part.vectors)] or [parts[0].vectors]
        return cls(pa.concat_tables(part.images for part in parts), np.concatenate(vectors))


@dataclass(frozen=True)
class VectorSegment:
    """A segment of the ledger, with a vector for each of its accepted images, in their order."""

    file: Location
    rows: int
    """The number of accepted images."""
    origin: str
    """A digest of all that decides the vectors."""
    store: EncodingStore
    public: Location
    faiss_file: Location
    """This file and `public`, the part of the users' table, only save time, and may be missing."""

    def images(self, columns: Sequence[str] = tuple(SEGMENT_ROWS.names)) -> pa.Table:
        rows = self.file.read_table([*columns, "status"])
        return rows.filter(pc.field("status") == OK).select(columns)

    def vectors(self) -> Floats:
        with suppress(FileNotFoundError, DamagedFileError):
            return _as_matrix(self.public.read_table(["vector"]))
        return vectors_at(self.store, self.images(POINTER.names))

    def vector_batches(self) -> Iterator[Floats]:
        """The same, with less memory."""
        done = 0
        with suppress(FileNotFoundError, DamagedFileError):
            for rows in self.public.read_batches(["vector"]):
                yield _as_matrix(rows)
                done += len(rows)
        if done < self.rows:
            yield vectors_at(self.store, self.images(POINTER.names)[done:])

    def width(self) -> int:
        """How many values a vector has."""
        return int(vectors_at(self.store, self.images(POINTER.names)[:1]).shape[1])

    def whole(self) -> Sample:
        return Sample(self.images(), self.vectors())

    def search(self) -> nearest.Search:
        try:
            data = self.faiss_file.read()
        except FileNotFoundError:
            return partial(nearest.exactly, self.vectors())
        try:
            return nearest.open_faiss(data)
        except RuntimeError as error:
            raise damaged(self.faiss_file, "faiss cannot read it") from error


class Share(NamedTuple):
    """The part of a sample that comes from one segment."""

    segment: VectorSegment
    runs: Integers

    def read(self) -> Sample:
        if len(self.runs) * _RUN >= self.segment.rows:
            return self.segment.whole()
        images = self._images()
        return Sample(images, vectors_at(self.segment.store, images))

    def pictures(self) -> Iterator[pa.Table]:
        """Yield the sampled rows, without their vectors, and leaving out flat images."""
        images = self._images()
        yield images.filter(pc.not_equal(images["detail"], FLAT).fill_null(True))

    def _images(self) -> pa.Table:
        images = self.segment.images()
        order = pc.sort_indices(images, [("chunk", "ascending"), ("offset", "ascending")])
        is_drawn = np.isin(np.arange(len(order)) // _RUN, self.runs)
        return images.take(np.sort(order.to_numpy()[is_drawn]))


def segments_of(index: Snapshot) -> list[VectorSegment]:
    """The index's segments that hold at least one accepted image."""
    store = index.vector_store
    public = PublicTable(index.folder.root / VECTORS)
    found = []
    for segment in index.ledger.segments:
        if not segment.accepted:
            continue
        origin = digest(segment.content, index.vectors)
        part = public.part(origin)
        faiss_name = origin
        if segment.origin and not index.ledger.is_stored:  # The index is not converted yet.
            part = public.folder / segment.origin
            faiss_name = digest(segment.name, index.vectors)
        found.append(
            VectorSegment(
                file=index.ledger.folder / segment.name,
                rows=segment.accepted,
                origin=origin,
                store=store,
                public=part,
                faiss_file=index.folder / f"search/{faiss_name}.faiss",
            )
        )
    return found


def shares(segments: Sequence[VectorSegment], count: int, seed: int) -> list[Share]:
    """A sample of about `count` images, in which every image has the same chance.

    The images are cut into short runs, and those are drawn.
    """
    ends = np.cumsum([math.ceil(segment.rows / _RUN) for segment in segments])
    wanted = math.ceil(ends[-1] * min(1, count / sum(segment.rows for segment in segments)))
    drawn = np.sort(generator(seed, "sample").choice(ends[-1], wanted, replace=False))
    parts = zip(segments, np.split(drawn, np.searchsorted(drawn, ends)), [0, *ends], strict=False)
    return [Share(segment, runs - start) for segment, runs, start in parts if len(runs)]


def vectors_at(store: EncodingStore, rows: pa.Table) -> Floats:
    """Read the unit-length vectors of one or more rows of `POINTER`."""
    return at_unit_length(unpack(store.read(rows, [VECTORS])[VECTORS]))


def _as_matrix(rows: pa.Table) -> Floats:
    values: Floats = rows["vector"].combine_chunks().flatten().to_numpy()
    return values.reshape(len(rows), -1)


def pca_file(index: Snapshot) -> Location | None:
    files = (root.folder / index.vectors / "pca.npz" for root in index.roots if index.vectors)
    return next((file for file in files if file.stat()), None)


def require_pca(index: Snapshot) -> Location:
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

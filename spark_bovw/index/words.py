"""Search by words: the vectors of an index's images in the teacher's image and text space.

The teacher's vectors are one more folder of encodings, with rows only for the *examples*, the
images that it described. For a search, each segment has a file with all its images' vectors. Those
of the other images are guessed from the index's own vectors.
"""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import distinct, groups
from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Floats, Mask
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Sample, VectorSegment, segments_of, vectors_at
from spark_bovw.index.state import TextState
from spark_bovw.learning.packing import unpack
from spark_bovw.learning.search import nearest
from spark_bovw.learning.words import MAP_EXAMPLES, WordMap
from spark_bovw.networks.towers import Teacher
from spark_bovw.storage.location import Location

TAUGHT = "taught"
ENDING = ".words"

Mapper = Callable[[Any, Any], Iterable[Any]]


@dataclass(frozen=True)
class Words:
    index: Snapshot
    state: TextState

    @classmethod
    def of(cls, index: Snapshot) -> "Words | None":
        return cls(index, index.state.text) if index.state.text else None

    @classmethod
    def required(cls, index: Snapshot) -> "Words":
        if (words := cls.of(index)) is None:
            raise InputError(f"this index has no words. {how_to_add(index)}")
        return words

    @property
    def teacher(self) -> Teacher:
        return Teacher(self.index.folder / "teachers" / self.state.teacher)

    @property
    def store(self) -> EncodingStore:
        return EncodingStore(self.index.roots[:1], {TAUGHT: self.state.teacher})

    @property
    def id(self) -> str:
        """A digest that changes when the guessed vectors of old images must be made again."""
        return digest([self.state.teacher, self.state.examples, self.state.images_at_last_estimate])

    def examples(self, mapper: Mapper = map) -> pa.Table:
        """The images that the teacher described, as rows of `POINTER` sorted by hash."""
        found = mapper(partial(_examples_in, self.store), segments_of(self.index))
        return distinct(pa.concat_tables(found).sort_by("hash"), "hash")

    def fitted(self, mapper: Mapper = map) -> "TextVectors":
        if self.state.is_all_taught:
            return TextVectors(self.store, None)
        rows = self.examples(mapper)[:MAP_EXAMPLES]
        if not len(rows):
            return TextVectors(self.store, None)
        cheap = vectors_at(self.index.vector_store, rows)
        return TextVectors(self.store, WordMap.fit(cheap, _taught(self.store, rows)))

    def file(self, segment: VectorSegment) -> Location:
        name = digest(segment.origin, self.id, self._is_approximate(segment))
        return self.index.folder / f"search/{name}{ENDING}"

    def write_files(self, engine: Engine) -> None:
        """Write the missing search files. Existing ones keep an earlier `WordMap`'s guesses."""
        present = {child.name for child in (self.index.folder / "search").children()}
        segments = (s for s in segments_of(self.index) if self.file(s).name not in present)
        if due := [(s, self.file(s), self._is_approximate(s)) for s in segments]:
            engine.map(partial(_write, self.fitted(engine.map)), due)

    def open(self, segment: VectorSegment) -> tuple[nearest.Search, Mask]:
        """A search of the segment, and whether the teacher saw each of its images."""
        arrays = self.file(segment).read_arrays()
        if "faiss" in arrays:
            return nearest.open_faiss(arrays["faiss"].data), arrays["seen"]
        return partial(nearest.exactly, arrays["vectors"].astype(np.float32)), arrays["seen"]

    def _is_approximate(self, segment: VectorSegment) -> bool:
        return nearest.is_approximate(segment.rows, self.index.ledger.accepted)


@dataclass(frozen=True)
class TextVectors:
    store: EncodingStore
    guess: WordMap | None

    def vectors(self, some: Sample) -> tuple[Floats, Mask]:
        """Return the teacher's vectors, guessed for unseen images, and a mask of the seen ones."""
        seen = _are_seen(self.store, some.images)
        parts = [_taught(self.store, some.images.filter(seen))] if seen.any() else []
        if not seen.all():
            if self.guess is None:
                raise InputError(
                    "the images that SigLIP described have left the index; run spark-bovw index "
                    "and set text.examples again"
                )
            parts.append(self.guess(some.vectors[~seen]))
        order = np.argsort(~seen, kind="stable").argsort()
        return np.vstack(parts)[order], seen


def how_to_add(index: Snapshot) -> str:
    places = "--images", str(index.ledger.images), "--out", str(index.folder.root)
    return (
        "Adding them needs the network extra, and a large download: "
        f"spark-bovw index {shlex.join(places)} --set text.examples=5000"
    )


def _taught(store: EncodingStore, rows: pa.Table) -> Floats:
    return unpack(store.read(rows, [TAUGHT])[TAUGHT])


def _are_seen(store: EncodingStore, rows: pa.Table) -> Mask:
    chunks = groups([rows.select(POINTER.names).sort_by("chunk")], "chunk")
    held = [each for chunk in chunks for each in store.held(chunk, [TAUGHT])]
    seen: Mask = pc.is_in(rows["hash"], pa.array(held, pa.string())).to_numpy()
    return seen


def _examples_in(store: EncodingStore, segment: VectorSegment) -> pa.Table:
    rows = segment.images(POINTER.names)
    return rows.filter(_are_seen(store, rows))


def _write(space: TextVectors, due: tuple[VectorSegment, Location, bool]) -> None:
    segment, file, is_approximate = due
    vectors, seen = space.vectors(segment.whole())
    if is_approximate:
        file.write_arrays(
            {"seen": seen, "faiss": np.frombuffer(nearest.build_faiss(vectors), np.uint8)}
        )
    else:
        file.write_arrays({"seen": seen, "vectors": vectors.astype(np.float16)})

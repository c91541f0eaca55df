"""The descriptors of images that an inventory has accepted, in a task."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.archive.entries import SCHEMA, Entry, from_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PlacedReader
from spark_bovw.archive.reader import Reader
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe, stack
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.recipe import Recipe
from spark_bovw.store.descriptors import read_descriptors, write_descriptors
from spark_bovw.store.encodings import POINTER

READABLE = pa.schema([*SCHEMA, pa.field("image_id", pa.string()), *POINTER])


def encoded_again(codebooks: Codebooks, reader: PlacedReader, rows: pa.Table) -> Encodings:
    """Of rows of `PLACED`, under other dictionaries than their index's."""

    def encoded(data: bytes) -> Encodings:
        return codebooks.encode([describe(codebooks.recipe, data, reader.options.max_pixels)])

    found = reader.results(rows, encoded)
    if None in found:
        place = rows["location"][found.index(None)]
        raise InputError(f"{place} is gone or has changed; run spark-bovw index again")
    return stack(filter(None, found))


@dataclass(frozen=True)
class Describer:
    base: Location
    options: IngestOptions
    recipe: Recipe
    kept: Location | None = None
    """Where all descriptors are stored, a file for each image."""

    def reader(self) -> Reader:
        return Reader(self.base, self.options)

    def __call__(self, channels: Collection[str], rows: pa.Table) -> Iterator[ImageFeatures]:
        with self.reader() as reader:
            yield from self.through(reader, channels, rows)

    def through(
        self, reader: Reader, channels: Collection[str], rows: pa.Table
    ) -> Iterator[ImageFeatures]:
        """What these channels need of each row of `READABLE`, in order."""
        names = self.recipe.only(channels).used_descriptors.keys()
        entries = from_table(rows) if self.kept else reader.ahead(from_table(rows))
        for entry, known in zip(entries, rows["hash"].to_pylist(), strict=True):
            if self.kept is None:
                yield self._describe(reader, entry, known, names)
                continue
            if (file := self.kept / f"{known}.parquet").stat():
                features = read_descriptors(file)[known]
            else:
                features = self._describe(reader, entry, known, None)
                write_descriptors(file, [(known, features)])
            yield {name: features[name] for name in names}

    def _describe(
        self, reader: Reader, entry: Entry, known: str, only: Collection[str] | None
    ) -> ImageFeatures:
        try:
            data = reader.read(entry)
            if content_hash(data) != known:
                raise UnreadableImageError("changed", "its bytes differ")
            return describe(self.recipe, data, self.options.max_pixels, only)
        except UnreadableImageError as error:
            raise InputError(
                f"{entry.location(self.base)} is not as ingest found it ({error}); run "
                "again from ingest, and if it was replaced, update its modification time"
            ) from error

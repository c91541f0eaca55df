"""Reading the inventory's images again, in a task."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.archive.entries import from_table
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.channel import Recipe
from spark_bovw.learning.encoding import ImageFeatures, describe


def content_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@dataclass(frozen=True)
class Describer:
    base: Location
    options: IngestOptions
    recipe: Recipe

    def __call__(self, entries: pa.Table) -> Iterator[ImageFeatures]:
        """Each image's descriptors, in order. The images must be as `ingest` found them."""
        with Reader(self.base, self.options) as reader:
            for entry, known in zip(from_table(entries), entries["hash"].to_pylist(), strict=True):
                try:
                    data = reader.read(entry)
                    if content_hash(data) != known:
                        raise UnreadableImageError("changed", "its bytes differ")
                    yield describe(self.recipe, data, self.options.max_pixels)
                except UnreadableImageError as error:
                    raise InputError(
                        f"{entry.location(self.base)} is not as ingest found it ({error}); run "
                        "again from ingest, and if it was replaced, update its modification time"
                    ) from error

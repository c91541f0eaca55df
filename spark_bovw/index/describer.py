"""The descriptors and encodings of images: of an inventory's rows, or of a caller's list.

Stored descriptors have a row for each image and descriptor. `values` is the (count, dimensions)
array's bytes, of type `dtype`. `frames` is (count, 3) float32: each patch's x, y and side, as
fractions of the image. Bytes are far quicker than nested lists.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.entries import SCHEMA
from spark_bovw.archive.items import Item, ItemReader, items_below, items_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.frames import HeldFrames
from spark_bovw.archive.parts.refusal import SceneLimit, kind_of
from spark_bovw.archive.sources import ImageSource, as_list, opened
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Result
from spark_bovw.errors import InputError, StartAgainError, UnreadableImageError
from spark_bovw.index.encodings import POINTER
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe, stack
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.recipe import Recipe
from spark_bovw.storage.location import Location
from spark_bovw.vision.decode import Checked
from spark_bovw.vision.features import Features
from spark_bovw.vision.tiles import TOO_MANY

TO_DESCRIBE = schema_of(SCHEMA, "image_id", POINTER)
_BATCH = 64
_SCHEMA = schema_of(
    "hash",
    "descriptor",
    "dtype",
    dimensions=pa.int32(),
    values=pa.large_binary(),
    frames=pa.large_binary(),
)


def encoded_batches(
    codebooks: Codebooks,
    images: Iterable[ImageSource],
    limits: IngestOptions,
    scenes: SceneLimit | None = None,
) -> Iterator[Encodings]:
    """Encode the images in batches. There is always at least one batch, even for no images."""

    def described(number: int) -> ImageFeatures:
        with opened(listed[number], number, limits) as image:
            if scenes and isinstance(image, bytes):
                scenes.check(kind_of(image))
            return describe(codebooks.recipe, image, limits.max_pixels)

    listed = as_list(images)
    for start in range(0, max(1, len(listed)), _BATCH):
        yield codebooks.encode(map(described, range(len(listed))[start : start + _BATCH]))


def encoded_again(codebooks: Codebooks, reader: ItemReader, rows: pa.Table) -> Encodings:
    """Read the images of `ITEM` rows, and encode them with codebooks other than their index's."""

    def encoded(data: bytes) -> Encodings:
        return codebooks.encode([describe(codebooks.recipe, data, reader.options.max_pixels)])

    found = reader.results(items_of(rows), encoded)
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
    """The folder that stores all descriptors, in a file for each image, if they are kept."""
    frames: HeldFrames | None = None

    def reader(self) -> ItemReader:
        return ItemReader(self.options, self.base, self.frames)

    def __call__(self, channels: Collection[str], rows: pa.Table) -> Iterator[ImageFeatures]:
        with self.reader() as reader:
            yield from self.through(reader, channels, rows)

    def through(
        self, reader: ItemReader, channels: Collection[str], rows: pa.Table
    ) -> Iterator[ImageFeatures]:
        """Yield the descriptors that these channels need, for each `TO_DESCRIBE` row in order."""
        names = self.recipe.only(channels).used_descriptors.keys()
        items = items_below(self.base, rows)
        if self.kept is None:
            for item in reader.ahead(items):
                yield self._describe(reader, item, names)
            return
        for item in items:
            assert item.key is not None
            file = self.kept / f"{item.key}.parquet"
            if file.stat():
                features = read_descriptors(file)[item.key]
            else:
                features = self._describe(reader, item, None)
                write_descriptors(file, [(item.key, features)])
            yield {name: features[name] for name in names}

    def each(
        self, reader: ItemReader, rows: pa.Table, work: Callable[[bytes], Result]
    ) -> Iterator[Result]:
        """Call `work` on the image bytes of each row of `TO_DESCRIBE`, and yield its results."""
        for item in reader.ahead(items_below(self.base, rows)):
            yield self._on_bytes(reader, item, work)

    def _describe(
        self, reader: ItemReader, item: Item, only: Collection[str] | None
    ) -> ImageFeatures:
        work = partial(describe, self.recipe, max_pixels=self.options.max_pixels, only=only)
        return self._on_bytes(reader, item, work)

    def _on_bytes(self, reader: ItemReader, item: Item, work: Callable[[bytes], Result]) -> Result:
        try:
            return work(Checked(reader.read(item)))
        except UnreadableImageError as error:
            if error.reason == TOO_MANY:
                raise InputError(f"{item.location}: {error.detail}") from error
            message = (
                f"{item.location} has changed since it was first checked ({error}); run the job "
                "again from its start. If the file has kept its size and time on HDFS, touch it"
            )
            if (self.base / item.entry.file).is_web:
                # A URL that has just stopped working will be rejected when the job starts again.
                raise StartAgainError(message) from error
            raise InputError(message) from error


def write_descriptors(file: Location, images: Iterable[tuple[str, ImageFeatures]]) -> None:
    rows = [
        {
            "hash": content,
            "descriptor": name,
            "dtype": features.values.dtype.name,
            "dimensions": features.values.shape[1],
            "values": features.values.tobytes(),
            "frames": features.frames.tobytes(),
        }
        for content, described in images
        for name, features in described.items()
    ]
    file.write_table(pa.Table.from_pylist(rows, _SCHEMA), dense=["values"])


def read_descriptors(file: Location) -> dict[str, ImageFeatures]:
    """Read each image's descriptors, keyed by content hash, in the order they were written."""
    images: dict[str, dict[str, Features]] = defaultdict(dict)
    for row in file.read_table().to_pylist():
        # Writable, so that the compiled loops need no second version for read-only arrays.
        values = np.frombuffer(bytearray(row["values"]), row["dtype"])
        frames = np.frombuffer(bytearray(row["frames"]), np.float32)
        features = Features(values.reshape(-1, row["dimensions"]), frames.reshape(-1, 3))
        images[row["hash"]][row["descriptor"]] = features
    return dict(images)

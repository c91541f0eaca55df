"""What a task writes of a data set: some files in class folders, or one WebDataset shard."""

import io
import json
import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from spark_bovw.archive.entries import is_tagged, tags_of
from spark_bovw.archive.items import ITEM, Item, ItemReader, items_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, groups, one_row, schema_of
from spark_bovw.common.randomness import content_hash
from spark_bovw.errors import InputError
from spark_bovw.queries.select import receipts
from spark_bovw.queries.select.conversion import Conversion
from spark_bovw.queries.select.marker import Marker
from spark_bovw.queries.select.names import file_stem
from spark_bovw.storage.location import Location

DESCRIBED = schema_of(ITEM, "label", "label_source", "format", is_first=bool)
"""`is_first` marks the image that opens its split. Loaders take the labels' type from it."""
PLANNED = schema_of(DESCRIBED, "part", "path")
"""`part` is a digest of all that decides the part's files."""
WRITTEN = schema_of(files=int, converted=int)


@dataclass(frozen=True, kw_only=True)
class PlannedImage:
    """A row of `PLANNED`."""

    item: Item
    label: str | None
    label_source: str | None
    format: str
    is_first: bool
    path: str


@dataclass(frozen=True, kw_only=True)
class PartWriter:
    marker: Marker
    options: IngestOptions
    conversion: Conversion
    has_tags: bool

    def __call__(self, batches: Batches) -> Batches:
        """Write the files that each part lacks, and give a row of `WRITTEN` for it."""
        out = self.marker.out
        write = self._write_shard if self.conversion.ending else self._write_files
        with ItemReader(self.options) as reader:
            for rows in groups(batches, "part"):
                receipt = receipts.receipt_file(out, rows["part"][0].as_py())
                due = set(rows["path"].to_pylist())
                if receipt.stat():
                    due = {path for path in due if not (out / path).stat()}
                converted = 0
                if due:
                    self.marker.check()
                    converted = write(reader, rows, receipt, due)
                yield one_row(WRITTEN, len(due), converted)

    def _write_files(
        self, reader: ItemReader, rows: pa.Table, receipt: Location, due: set[str]
    ) -> int:
        """Write the files that are due, and return how many of them were converted.

        The receipt comes first, and has each file's hash. So conversions are held until then.
        """
        images = _planned_images(rows)
        lacking = [image for image in images if image.path in due]
        to_convert = [image for image in lacking if self.conversion.may_convert(image.format)]
        to_copy = [image for image in lacking if not self.conversion.may_convert(image.format)]
        held = list(self._read(reader, to_convert))

        hashes = dict(zip(rows["path"].to_pylist(), rows["hash"].to_pylist(), strict=True))
        if receipt.stat():
            hashes |= {row["path"]: row["file_hash"] for row in receipt.read_table().to_pylist()}
        hashes |= {image.path: content_hash(data) for image, data in held}
        vouched = receipts.for_images(rows, [hashes[image.path] for image in images])

        with self.marker.writing(receipt, vouched):
            for image, data in chain(held, self._read(reader, to_copy)):
                receipts.write_new(self.marker.out / image.path, data)
        return sum(_is_converted(image, data) for image, data in held)

    def _write_shard(
        self, reader: ItemReader, rows: pa.Table, receipt: Location, due: set[str]
    ) -> int:
        """Write the one shard that is due, and return how many of its images were converted."""
        images = _planned_images(rows)
        first = [image for image in images if image.is_first]
        others = [image for image in images if not image.is_first]
        buffer = io.BytesIO()
        converted = 0
        with tarfile.open(fileobj=buffer, mode="w") as shard:
            for image, data in chain(self._read(reader, first), self._read(reader, others)):
                self._add_sample(shard, image, data)
                if _is_converted(image, data):
                    converted += 1

        (path,) = due
        file = self.marker.out / path
        content = buffer.getvalue()
        if file.stat():  # Check that an existing file is ours before a receipt claims it.
            receipts.write_new(file, content)
        vouched = receipts.for_images(rows, [content_hash(content)] * len(rows))
        with self.marker.writing(receipt, vouched):
            file.write(content)
        return converted

    def _add_sample(self, shard: tarfile.TarFile, image: PlannedImage, data: bytes) -> None:
        record = {
            "label": for_loaders(image.label, has_tags=self.has_tags, is_first=image.is_first),
            "label_source": image.label_source or "",
            "image_id": image.item.image_id,
        }
        members = {self.conversion.ending: data, "json": json.dumps(record).encode()}
        for ending, content in members.items():
            member = tarfile.TarInfo(f"{file_stem(image.item.image_id)}.{ending}")
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))

    def _read(
        self, reader: ItemReader, images: Sequence[PlannedImage]
    ) -> Iterator[tuple[PlannedImage, bytes]]:
        items = [image.item for image in images]
        for number, data in reader.in_reading_order(items, bytes):
            if data is None:
                raise InputError(
                    f"{items[number].location} is gone or has changed; run spark-bovw index, and "
                    "then this command again. What is written is kept"
                )
            yield images[number], self.conversion.content(images[number].format, data)


def _is_converted(image: PlannedImage, data: bytes) -> bool:
    return image.item.entry.part is None and content_hash(data) != image.item.key


def _planned_images(rows: pa.Table) -> list[PlannedImage]:
    others = rows.select(["label", "label_source", "format", "is_first", "path"]).to_pylist()
    return [
        PlannedImage(item=item, **values)
        for item, values in zip(items_of(rows), others, strict=True)
    ]


def stated(label: str | None) -> str | list[str] | None:
    """Return a label as it is written out: a list for tags, or else unchanged."""
    return tags_of(label) if label and is_tagged(label) else label


def for_loaders(label: str | None, *, has_tags: bool, is_first: bool) -> str | list[str] | None:
    """Return a label for JSON, whose type Hugging Face infers from the start of each split.

    A null or an empty list shows no type. So where a whole split has no tag, it opens with `[""]`.
    """
    if not has_tags:
        return label or ""
    if is_first and not stated(label):
        return [""]
    return stated(label)

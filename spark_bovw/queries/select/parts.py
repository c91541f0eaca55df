"""What a task writes of a data set: some files in class folders, or one WebDataset shard."""

import io
import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import is_tagged, tags_of
from spark_bovw.archive.items import ITEM, ItemReader, items_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, groups, one_row, schema_of
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.queries.select import receipts
from spark_bovw.queries.select.conversion import Conversion
from spark_bovw.queries.select.names import file_stem
from spark_bovw.queries.select.turns import Turn
from spark_bovw.storage.location import Location

DESCRIBED = schema_of(ITEM, "label", "label_source", "format", is_first=bool)
"""`is_first` marks the image that opens its split. Loaders take the labels' type from it."""
PLANNED = schema_of(DESCRIBED, "part", "path")
"""`part` is a digest of all that decides the part's files."""
WRITTEN = schema_of(files=int, converted=int)


@dataclass(frozen=True)
class Writer:
    turn: Turn
    options: IngestOptions
    conversion: Conversion
    has_tags: bool

    def __call__(self, batches: Batches) -> Batches:
        out = self.turn.out
        with ItemReader(self.options) as reader:
            for rows in groups(batches, "part"):
                receipt = receipts.receipt_file(out, rows["part"][0].as_py())
                due, converted = {*rows["path"].to_pylist()}, 0
                if receipt.stat():
                    due = {path for path in due if not (out / path).stat()}
                if due:
                    self.turn.check()
                    write = self._write_shard if self.conversion.ending else self._write_files
                    converted = write(reader, rows, receipt, due)
                yield one_row(WRITTEN, len(due), converted)

    def _write_files(
        self, reader: ItemReader, rows: pa.Table, receipt: Location, due: set[str]
    ) -> int:
        """Write the files that are due, and return how many of them were converted.

        The receipt comes first, and has each file's hash. So conversions are held until then.
        """
        lacking = rows.filter(pc.field("path").isin([*due]))
        is_held = pa.array([*map(self.conversion.may_convert, lacking["format"].to_pylist())])
        held = {row["path"]: data for row, data in self._read(reader, lacking.filter(is_held))}
        hashes = {row["path"]: row["hash"] for row in rows.to_pylist()}
        converted = sum(content_hash(data) != hashes[path] for path, data in held.items())
        if receipt.stat():
            hashes |= {row["path"]: row["file_hash"] for row in receipt.read_table().to_pylist()}
        hashes |= {path: content_hash(data) for path, data in held.items()}
        vouched = [row | {"file_hash": hashes[row["path"]]} for row in rows.to_pylist()]
        with self.turn.writing(receipt, vouched):
            for path, data in held.items():
                receipts.write_new(self.turn.out / path, data)
            for row, data in self._read(reader, lacking.filter(pc.invert(is_held))):
                receipts.write_new(self.turn.out / row["path"], data)
        return converted

    def _write_shard(
        self, reader: ItemReader, rows: pa.Table, receipt: Location, due: set[str]
    ) -> int:
        buffer, converted = io.BytesIO(), 0
        with tarfile.open(fileobj=buffer, mode="w") as shard:
            for some in (rows.filter(pc.field("is_first")), rows.filter(~pc.field("is_first"))):
                for row, data in self._read(reader, some):
                    self._add_sample(shard, row, data)
                    converted += content_hash(data) != row["hash"]
        file, data = self.turn.out / min(due), buffer.getvalue()
        if file.stat():  # Check that an existing file is ours before a receipt claims it.
            receipts.write_new(file, data)
        vouched = {"file_hash": content_hash(data)}
        with self.turn.writing(receipt, [row | vouched for row in rows.to_pylist()]):
            file.write(data)
        return converted

    def _add_sample(self, shard: tarfile.TarFile, row: Json, image: bytes) -> None:
        record = {
            "label": for_loaders(row["label"], has_tags=self.has_tags, is_first=row["is_first"]),
            "label_source": row["label_source"] or "",
            "image_id": row["image_id"],
        }
        members = {self.conversion.ending: image, "json": json.dumps(record).encode()}
        for ending, content in members.items():
            member = tarfile.TarInfo(f"{file_stem(row['image_id'])}.{ending}")
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))

    def _read(self, reader: ItemReader, rows: pa.Table) -> Iterator[tuple[Json, bytes]]:
        listed = rows.to_pylist()
        for number, data in reader.in_reading_order(items_of(rows), self.conversion.content):
            row = listed[number]
            if data is None:
                raise InputError(
                    f"{row['location']} is gone or has changed; run spark-bovw index, and then "
                    "this command again. What is written is kept"
                )
            yield row, data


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

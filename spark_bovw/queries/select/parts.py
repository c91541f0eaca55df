"""What a task writes of a data set: some files in class folders, or one WebDataset shard."""

import io
import json
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from spark_bovw.archive.entries import is_tagged, tags_of
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PLACED, PlacedReader
from spark_bovw.common.arrow import Batches, groups, one_row, schema_of
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.queries.select import receipts
from spark_bovw.queries.select.names import file_stem
from spark_bovw.storage.location import Location

PLANNED = schema_of(PLACED, "label", "part", "path")
"""`part` is a digest of all that decides the part's files."""
WRITTEN = schema_of(files=int)


@dataclass(frozen=True)
class Writer:
    out: Location
    options: IngestOptions
    ending: str | None
    """The file extension of every image in the shards, or None for class folders."""

    def __call__(self, batches: Batches) -> Batches:
        with PlacedReader(self.options) as reader:
            for rows in groups(batches, "part"):
                receipt = receipts.receipt_file(self.out, rows["part"][0].as_py())
                due = {*rows["path"].to_pylist()}
                if receipt.stat():
                    due = {path for path in due if not (self.out / path).stat()}
                if due:
                    write = self._write_shard if self.ending else self._write_files
                    write(reader, rows, receipt, due)
                yield one_row(WRITTEN, len(due))

    def _write_files(
        self, reader: PlacedReader, rows: pa.Table, receipt: Location, due: set[str]
    ) -> None:
        receipts.write_receipt(
            receipt, (row | {"file_hash": row["hash"]} for row in rows.to_pylist())
        )
        for row, data in _read(reader, rows.filter([p in due for p in rows["path"].to_pylist()])):
            receipts.write_new(self.out / row["path"], data)

    def _write_shard(
        self, reader: PlacedReader, rows: pa.Table, receipt: Location, due: set[str]
    ) -> None:
        with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as shard:
            for row, data in _read(reader, rows):
                record = {"label": stated(row["label"] or ""), "image_id": row["image_id"]}
                for ending, content in ((self.ending, data), ("json", json.dumps(record).encode())):
                    member = tarfile.TarInfo(f"{file_stem(row['image_id'])}.{ending}")
                    member.size = len(content)
                    shard.addfile(member, io.BytesIO(content))
        (file,), data = (self.out / path for path in due), buffer.getvalue()
        if file.stat():  # Check that an existing file is ours before a receipt claims it.
            receipts.write_new(file, data)
        vouched = {"file_hash": content_hash(data)}
        receipts.write_receipt(receipt, (row | vouched for row in rows.to_pylist()))
        file.write(data)


def stated(label: str | None) -> str | list[str] | None:
    """Return a label as it is written out: a list for tags, or else unchanged."""
    return tags_of(label) if label and is_tagged(label) else label


def _read(reader: PlacedReader, rows: pa.Table) -> Iterator[tuple[Json, bytes]]:
    for row, data in reader.in_turn(rows, bytes):
        if data is None:
            raise InputError(
                f"{row['location']} is gone or has changed; run spark-bovw index, and then this "
                "command again. What is written is kept"
            )
        yield row, data

"""What a data set's folder says of itself, in hidden files that other tools pass over.

The data set is written in *parts*: a shard, or some files. Before a task writes a part, it writes
a receipt, with each image and the hash of each file. So a file is ours while a receipt vouches for
it, and a part whose receipt and files are there is finished.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import pyarrow as pa

from spark_bovw.common.arrow import padded, schema_of, with_columns
from spark_bovw.common.randomness import content_hash, digest
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

RECEIPT = schema_of("image_id", "location", "hash", "path", "file_hash")
"""`image_id`, `location` and `hash` are null for a table of labels."""

_NAME = re.compile(r"\.spark-bovw-[0-9a-f]{16}")


def receipt_file(out: Location, part: str) -> Location:
    return out / f".spark-bovw-{part}"


def receipts_in(out: Location) -> list[Location]:
    return [out / child.name for child in out.children() if _NAME.fullmatch(child.name)]


def for_images(rows: pa.Table, file_hashes: Sequence[str]) -> pa.Table:
    """The receipt for images that have a `path`, given the hash of the file that holds each."""
    return with_columns(rows, file_hash=list(file_hashes)).select(RECEIPT.names).cast(RECEIPT)


def for_label_tables(hashes: Mapping[str, str]) -> pa.Table:
    """The receipt for tables of labels, given each one's hash by its path."""
    rows = pa.table({"path": list(hashes), "file_hash": list(hashes.values())})
    return padded(rows, RECEIPT).select(RECEIPT.names).cast(RECEIPT)


def amend(file: Location, rows: pa.Table) -> None:
    """Rewrite a receipt under a new name, so that no selection takes its part as finished."""
    receipt_file(file.parent, digest(file.name)).write_table(rows.cast(RECEIPT))
    file.delete()


def write_new(file: Location, data: bytes) -> None:
    """Write the file unless it exists. Raises if the existing file has other content."""
    if not file.stat():
        file.write(data)
    elif file.read() != data:
        raise InputError(f"{file} has been edited, or was not written by spark-bovw; move it")


def remove_if_unedited(out: Location, path: str, file_hash: str) -> bool:
    """Delete the file if it has this hash, and any emptied folders. Returns whether it is gone."""
    file = out / path
    with suppress(FileNotFoundError):
        if file.path_from(out) is None or content_hash(file.read()) != file_hash:
            return False
        file.delete()
    folder = file.parent
    while folder != out:
        folder.remove_if_empty()
        folder = folder.parent
    return True

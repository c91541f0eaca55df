"""Erasing images from the data sets that `select` wrote."""

import io
import json
import tarfile
from functools import partial
from posixpath import basename

from spark_bovw.common.arrow import with_columns
from spark_bovw.common.randomness import content_hash
from spark_bovw.engine import Engine
from spark_bovw.queries.select import receipts
from spark_bovw.queries.select.names import file_stem
from spark_bovw.storage.location import Location
from spark_bovw.tables.erasure import ImageSet


def erase_from_data_set(engine: Engine, out: Location, images: ImageSet) -> None:
    erased = engine.map(partial(_erase_from_part, out, images), receipts.receipts_in(out))
    if stems := {stem for some in erased for stem in some}:
        for file in receipts.receipts_in(out):
            _erase_from_label_tables(out, stems, file)


def _erase_from_part(out: Location, images: ImageSet, receipt: Location) -> set[str]:
    """Erase the images from one receipt's files, and return the stems of the erased names."""
    rows = receipt.read_table()
    gone = rows.filter(images.among(rows)).to_pylist()
    left = images.without(rows)
    stems = {file_stem(row["image_id"]) for row in gone}
    for path, file_hash in {(row["path"], row["file_hash"]) for row in gone}:
        is_shared = path.endswith(".tar") and len(left) > 0
        shard = _unedited(out / path, file_hash) if is_shared else None
        if shard:
            data = _shard_without(shard, stems)
            (out / path).write(data)
            left = with_columns(left, file_hash=content_hash(data))
        else:  # An edited file stays, and the last pass names it.
            receipts.remove_if_unedited(out, path, file_hash)
    if gone:
        receipts.amend(receipt, left)
    return stems


def _erase_from_label_tables(out: Location, stems: set[str], receipt: Location) -> None:
    rows = receipt.read_table()
    if not rows["image_id"].null_count:  # It is a receipt for images.
        return
    hashes = dict(zip(rows["path"].to_pylist(), rows["file_hash"].to_pylist(), strict=True))
    for path, file_hash in hashes.items():
        if data := _unedited(out / path, file_hash):
            data = _lines_without(data, stems)
            (out / path).write(data)
            hashes[path] = content_hash(data)
    receipts.amend(receipt, receipts.for_label_tables(hashes))


def _lines_without(data: bytes, stems: set[str]) -> bytes:
    lines = data.splitlines(keepends=True)
    return b"".join(line for line in lines if stem_of(json.loads(line)["file_name"]) not in stems)


def _unedited(file: Location, file_hash: str) -> bytes | None:
    data = file.read() if file.stat() else b""
    return data if content_hash(data) == file_hash else None


def _shard_without(data: bytes, stems: set[str]) -> bytes:
    buffer = io.BytesIO()
    with (
        tarfile.open(fileobj=io.BytesIO(data)) as old,
        tarfile.open(fileobj=buffer, mode="w") as new,
    ):
        for member in old:
            if stem_of(member.name) not in stems:
                new.addfile(member, old.extractfile(member))
    return buffer.getvalue()


def stem_of(path: str) -> str:
    stem, _, _ = basename(path).partition(".")
    return stem

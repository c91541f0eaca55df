"""Erasing images from the data sets that `select` wrote."""

import io
import json
import tarfile
from functools import partial

from spark_bovw.common.arrow import with_columns
from spark_bovw.common.randomness import content_hash
from spark_bovw.engine import Engine
from spark_bovw.forget.identity import Images
from spark_bovw.queries.select import receipts
from spark_bovw.queries.select.names import file_stem
from spark_bovw.storage.location import Location


def from_data_set(engine: Engine, out: Location, images: Images) -> None:
    erased = engine.map(partial(_from_part, out, images), receipts.receipts_in(out))
    if stems := {stem for some in erased for stem in some}:
        for file in receipts.receipts_in(out):
            _from_label_tables(out, stems, file)


def _from_part(out: Location, images: Images, receipt: Location) -> set[str]:
    """Erase the images from one receipt's files, and return the stems of the erased names."""
    rows = receipt.read_table()
    gone, left = rows.filter(images.among(rows)).to_pylist(), images.without(rows)
    stems = {file_stem(row["image_id"]) for row in gone}
    for path, file_hash in {(row["path"], row["file_hash"]) for row in gone}:
        if path.endswith(".tar") and len(left) and (data := _unedited(out / path, file_hash)):
            (out / path).write(data := _shard_without(data, stems))
            left = with_columns(left, file_hash=content_hash(data))
        else:  # An edited file stays, and the last pass names it.
            receipts.remove_if_unedited(out, path, file_hash)
    if gone:
        receipts.amend(receipt, left.to_pylist())
    return stems


def _from_label_tables(out: Location, stems: set[str], receipt: Location) -> None:
    if not (rows := receipt.read_table())["image_id"].null_count:
        return
    vouched = rows.to_pylist()
    for row in vouched:
        if data := _unedited(out / row["path"], row["file_hash"]):
            lines = data.splitlines(keepends=True)
            kept = (each for each in lines if stem_of(json.loads(each)["file_name"]) not in stems)
            (out / row["path"]).write(data := b"".join(kept))
            row["file_hash"] = content_hash(data)
    receipts.amend(receipt, vouched)


def _unedited(file: Location, file_hash: str) -> bytes | None:
    data = file.read() if file.stat() else b""
    return data if content_hash(data) == file_hash else None


def _shard_without(data: bytes, stems: set[str]) -> bytes:
    with (
        tarfile.open(fileobj=io.BytesIO(data)) as old,
        tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as new,
    ):
        for member in (each for each in old if stem_of(each.name) not in stems):
            new.addfile(member, old.extractfile(member))
    return buffer.getvalue()


def stem_of(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0]

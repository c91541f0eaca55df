"""The ledger of `predict` in format 1.

It is `all.parquet`, and a table for each chunk that an unfinished job added. A row's `source` there
is SETTINGS:SIZE:TIME[:SELECTION]:PATH.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from posixpath import basename, dirname

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.addresses import Origin
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import padded, with_columns
from spark_bovw.errors import DamagedFileError
from spark_bovw.storage.location import Location

_TABLE = re.compile(r"(all|[0-9a-f]{16})\.parquet")
_NEW_FORMATS = r"\.(p[bgpn]m|jp2|j2k|hei[cf]|tiff?)$"  # Format 1 rejected some or all of these.
_SOURCE = re.compile(r"\w+:(\d+:[-\w]+):(?:([0-9a-f]{16}):)?(.*)", re.DOTALL)
_ROW_BYTES = 50


def old_tables(ledger: Location) -> list[Location]:
    return [ledger / child.name for child in ledger.children() if _TABLE.fullmatch(child.name)]


def estimated_rows(files: Sequence[Location]) -> int:
    present = filter(None, (file.stat() for file in files))
    return sum(each.size for each in present) // _ROW_BYTES


def archive_of(file: Location, images: str) -> str:
    """The archive that the file's rows came from: `images`, unless they show another."""
    base = _base_of(file)
    is_file_in_base = base == dirname(images) and "." in basename(images)  # as a manifest is
    return images if base is None or is_file_in_base else base


def converted_rows(options: IngestOptions, schema: pa.Schema, file: Location) -> Iterator[pa.Table]:
    """Convert the rows. Their limits become 0, so that oversized files are tried again."""
    has_new_format = pc.match_substring_regex(pc.field("image_id"), _NEW_FORMATS, ignore_case=True)
    is_readable_now = (pc.field("status") == "rejected") & has_new_format
    with suppress(DamagedFileError):  # The images of a damaged file are scored again.
        for batch in file.read_batches():
            rows = batch.filter(~is_readable_now)
            if not len(rows):
                continue
            origins = [
                _origin(options, **row)
                for row in rows.select(["image_id", "location", "source"]).to_pylist()
            ]
            rows = with_columns(
                rows,
                version=[origin.version for origin in origins],
                source=[origin.source for origin in origins],
                siblings=rows["rows_in_source"],
                max_pixels=0,
                max_bytes=0,
            )
            yield padded(rows, schema)


def _base_of(file: Location) -> str | None:
    """The folder that the image ids are relative to, where the first row shows it."""
    with suppress(DamagedFileError):
        for row in next(file.read_batches(["image_id", "location"]))[:1].to_pylist():
            ending = f"/{row['image_id']}"
            if row["location"].endswith(ending):
                return str(row["location"].removesuffix(ending))
    return None


def _origin(options: IngestOptions, *, image_id: str, location: str, source: str) -> Origin:
    match = _SOURCE.fullmatch(source)
    assert match, source
    stamp, selection, path = match.groups("")
    file = location.removesuffix(image_id.removeprefix(path))
    return Origin.of(file, path, stamp, selection, options)

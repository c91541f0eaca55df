"""Whether an indexed file is still there, and whether another path leads to the same data."""

import os
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from spark_bovw.archive.lookup import find_image
from spark_bovw.archive.placed import PlacedReader
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

PRESENCE = pa.schema(
    {
        "stamp": pa.string(),  # null if the image is gone or has changed
        "modified": pa.int64(),
        "is_link": pa.bool_(),
        # Two paths that share either of these name one file, so deleting one may delete both.
        "real_path": pa.string(),
        "inode": pa.string(),  # It also shows a folder that is mounted twice.
    }
)


def presence(reader: PlacedReader, row: Json) -> Json:
    """The columns of `PRESENCE` for a row of `PLACED`. The image is read, to check its hash."""
    stamp = stamp_of(row["location"])
    if stamp is None or reader.result(row, len) is None:
        return dict.fromkeys(PRESENCE.names)
    file, _ = find_image(row["location"])
    found, inode = file.stat(), 0 if file.scheme else Path(file.path).stat().st_ino
    return {
        "stamp": stamp,
        "modified": found and found.modified,
        "is_link": _is_link(file),
        # A link inside a tar file has its target's offset.
        "real_path": f"{os.fsencode(str(file.resolved()))!r}:{row['offset']}",
        "inode": f"{inode}:{row['offset']}" if inode else None,
    }


def stamp_of(location: str) -> str | None:
    """Changes when the image's file is replaced, or gives way to a link. None if it is gone."""
    with suppress(InputError, PermissionError):
        file, _ = find_image(location)
        if found := file.stat():
            return f"{found.size}:{found.modified}:{_is_link(file):d}"
    return None


def _is_link(file: Location) -> bool:
    return not file.scheme and Path(file.path).is_symlink()

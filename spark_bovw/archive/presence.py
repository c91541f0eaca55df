"""Whether an item is still as it was indexed, and which other paths name the same file."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spark_bovw.archive.items import Item, ItemReader
from spark_bovw.archive.locating import find_image
from spark_bovw.common.arrow import schema_of
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

PRESENCE = schema_of("stamp", "real_path", "inode", modified=int, is_link=bool)
"""The columns that store a `Presence`."""


@dataclass(frozen=True, kw_only=True)
class Presence:
    """Paths that share a `real_path` or an `inode` name one file: deleting one may delete both."""

    stamp: str | None = None
    """None, like every other field, if the image is gone or has changed."""
    real_path: str | None = None
    inode: str | None = None
    """Also shows a folder that is mounted twice."""
    modified: int | None = None
    is_link: bool | None = None


def presence(reader: ItemReader, item: Item) -> Presence:
    """Ask the store about the item's file. The image is read, to check its key."""
    stamp = stamp_of(item.location)
    if stamp is None or reader.result(item, len) is None:
        return Presence()
    file, _ = find_image(item.location)
    found = file.stat()
    inode = 0 if file.scheme else Path(file.path).stat().st_ino
    offset = item.entry.offset  # A link inside a tar file has its target's offset.
    return Presence(
        stamp=stamp,
        real_path=f"{os.fsencode(str(file.resolved()))!r}:{offset}",
        inode=f"{inode}:{offset}" if inode else None,
        modified=found.modified if found else None,
        is_link=_is_link(file),
    )


def stamp_of(location: str) -> str | None:
    """Return a stamp that changes if the file is replaced or becomes a link; None if it is gone."""
    with suppress(InputError, PermissionError):
        file, _ = find_image(location)
        if found := file.stat():
            return f"{found.size}:{found.modified}:{found.tag}:{_is_link(file):d}"
    return None


def _is_link(file: Location) -> bool:
    return not file.scheme and Path(file.path).is_symlink()

"""Single images by their rows or their `location`: reading them, and whether they have changed."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.entries import OK, Entry, SourceFile
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.arrow import schema_of, with_columns
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Json, Result
from spark_bovw.common.uris import WITHHELD, without_secrets
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location

PLACED = schema_of("image_id", "location", "hash", "member", size=int, offset=int)
PRESENCE = schema_of("stamp", "real_path", "inode", modified=int, is_link=bool)
"""`stamp` is null if the image is gone or has changed. Paths that share a `real_path` or an `inode`
name one file, so deleting one may delete both. The inode also shows a folder that is mounted twice.
"""


class PlacedReader(Reader):
    def __init__(self, options: IngestOptions) -> None:
        super().__init__(Location("/"), options)
        self.options = options

    def result(self, row: Json, work: Callable[[bytes], Result]) -> Result | None:
        """Apply `work` to the image of a `PLACED` row. Return None if it is gone or has changed."""
        return self.attempt(
            _entry(row),
            lambda data: work(data) if row["hash"] in (None, content_hash(data)) else None,
        )[1]

    def results(self, rows: pa.Table, work: Callable[[bytes], Result]) -> list[Result | None]:
        """Return each row's `result`, in the rows' order."""
        numbered = with_columns(rows.select(PLACED.names), number=[*range(len(rows))])
        found = {row["number"]: result for row, result in self.in_turn(numbered, work)}
        return [found[number] for number in range(len(rows))]

    def in_turn(
        self, rows: pa.Table, work: Callable[[bytes], Result]
    ) -> Iterator[tuple[Json, Result | None]]:
        """Each row with its result, in an order that reads each container only forward."""
        listed = sorted(rows.to_pylist(), key=lambda row: (_entry(row).file, row["offset"]))
        for row, _ in zip(listed, self.ahead(map(_entry, listed)), strict=True):
            yield row, self.result(row, work)


def _entry(row: Json) -> Entry:
    member = row["member"]
    file = row["location"] if member is None else row["location"].removesuffix(f"!{member}")
    return Entry(file, member, row["size"], row["offset"], declared=True)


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
    """Return a stamp that changes if the file is replaced or becomes a link; None if it is gone."""
    with suppress(InputError, PermissionError):
        file, _ = find_image(location)
        if found := file.stat():
            return f"{found.size}:{found.modified}:{found.tag}:{_is_link(file):d}"
    return None


def _is_link(file: Location) -> bool:
    return not file.scheme and Path(file.path).is_symlink()


def find_image(location: str) -> tuple[Location, str | None]:
    """Split a location into an existing file and the member in it, if any."""
    readings = [(Location.parse(path), member) for path, member in readings_of(location)]
    for file, member in readings:
        if (found := file.stat()) and not found.is_folder:
            return file, member
    raise InputError(f"{readings[0][0]} is not a file")


def read_image(location: str) -> bytes:
    file, member = find_image(location)
    folder, name = _as_listed(file)
    with Reader(folder, IngestOptions()) as reader:
        (entry,) = reader.entries(_source(file, [Entry(name, member)]))
        verdict, data = reader.attempt(entry, bytes)
    if verdict.status != OK or data is None:
        raise InputError(f"{without_secrets(location)}: {verdict.reason}: {verdict.detail}")
    return data


def placed(locations: Sequence[str], options: IngestOptions) -> pa.Table:
    """Return a `PLACED` row, with no hash, for each location. Each container is listed once."""
    files: dict[Location, list[Entry]] = defaultdict(list)
    found = {location: Entry(location) for location in locations}  # Missing files keep these.
    for location in locations:
        with suppress(InputError):
            file, member = find_image(location)
            files[file].append(Entry(_as_listed(file)[1], member))
    for file, wanted in files.items():
        folder, _ = _as_listed(file)
        with Reader(folder, options) as reader:
            for entry in reader.entries(_source(file, wanted)):
                found[entry.image_id if file.is_web else entry.location(folder)] = entry
    rows = [
        {**found[location]._asdict(), "image_id": found[location].image_id, "location": location}
        for location in locations
    ]
    return pa.Table.from_pylist(rows, PLACED)


def _as_listed(file: Location) -> tuple[Location, str]:
    """A folder, and the file's name in it. A URL stays whole, with the query that fetches it."""
    if not file.is_web:
        return file.parent, file.name
    return Location("/"), str(file).partition(WITHHELD)[0] + file.query


def _source(file: Location, wanted: Sequence[Entry]) -> SourceFile:
    found = file.stat()
    assert found
    return SourceFile.of(wanted[0].file, found, tuple(wanted))

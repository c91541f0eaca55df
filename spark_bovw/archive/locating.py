"""Finding images of which only the `location` is known, such as those that a user types."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pyarrow as pa

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.entries import OK, Entry, SourceFile
from spark_bovw.archive.items import ITEM
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.places import split_part
from spark_bovw.archive.parts.sources import Source
from spark_bovw.archive.reader import Reader
from spark_bovw.common.uris import WITHHELD, without_secrets
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location


def find_image(location: str) -> tuple[Location, str | None]:
    """Split a location into an existing file and the member in it, if any. A part is left out."""
    whole, _ = split_part(location)
    readings = [(Location.parse(path), member) for path, member in readings_of(whole)]
    for file, member in readings:
        if (found := file.stat()) and not found.is_folder:
            return file, member
    likeliest, _ = readings[0]
    raise InputError(f"{likeliest} is not a file")


def read_image(location: str) -> bytes:
    file, member = find_image(location)
    folder, name = _as_listed(file)
    with Reader(folder, IngestOptions()) as reader:
        _, part = split_part(location)
        (entry,) = reader.entries(_source(file, [Entry(name, member, part=part)]))
        verdict, data = reader.attempt(entry, bytes)
    if verdict.status != OK or data is None:
        cause = ": ".join(filter(None, (verdict.reason, verdict.detail)))
        raise InputError(f"{without_secrets(location)}: {cause}")
    return data


def rows_at(locations: Sequence[str], options: IngestOptions) -> pa.Table:
    """Return a row of `ITEM`, with no hash, for each location. Each container is listed once."""
    files: dict[Location, list[Entry]] = defaultdict(list)
    for location in locations:
        with suppress(InputError):
            file, member = find_image(location)
            _, name = _as_listed(file)
            _, part = split_part(location)
            files[file].append(Entry(name, member, part=part))
    found = {location: Entry(location) for location in locations}  # Missing files keep these.
    for file, wanted in files.items():
        folder, _ = _as_listed(file)
        with Reader(folder, options) as reader:
            for entry in reader.entries(_source(file, wanted)):
                found[entry.image_id if file.is_web else entry.location(folder)] = entry
    rows = [
        {**found[location]._asdict(), "image_id": found[location].image_id, "location": location}
        for location in locations
    ]
    return pa.Table.from_pylist(rows, ITEM)


@contextmanager
def opened_source(location: str, options: IngestOptions) -> Iterator[Source]:
    """Open the file or member at a location, to read its parts. Errors name the location."""
    whole, _ = split_part(location)
    file, member = find_image(whole)
    folder, name = _as_listed(file)
    with Reader(folder, options) as reader:
        (entry,) = reader.entries(_source(file, [Entry(name, member)]))
        try:
            with reader.source(entry) as source:
                yield source
        except InputError as error:
            raise InputError(f"{without_secrets(whole)}: {error}") from error


def _as_listed(file: Location) -> tuple[Location, str]:
    """A folder, and the file's name in it. A URL stays whole, with the query that fetches it."""
    if not file.is_web:
        return file.parent, file.name
    address, _, _ = str(file).partition(WITHHELD)
    return Location("/"), address + file.query


def _source(file: Location, wanted: Sequence[Entry]) -> SourceFile:
    found = file.stat()
    assert found
    return SourceFile.of(wanted[0].file, found, tuple(wanted))

"""One image by its `location`, as predictions give it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.entries import OK, Entry, SourceFile
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.placed import PLACED
from spark_bovw.archive.reader import Reader
from spark_bovw.common.uris import without_secrets
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location


def find_image(location: str) -> tuple[Location, str | None]:
    """The file, and the member in it."""
    readings = [(Location.parse(path), member) for path, member in readings_of(location)]
    for file, member in readings:
        if (found := file.stat()) and not found.is_folder:
            return file, member
    raise InputError(f"{readings[0][0]} is not a file")


def read_image(location: str) -> bytes:
    file, member = find_image(location)
    with Reader(file.parent, IngestOptions()) as reader:
        (entry,) = reader.entries(_source(file, [Entry(file.name, member)]))
        verdict, data = reader.attempt(entry, bytes)
    if verdict.status != OK or data is None:
        raise InputError(f"{without_secrets(location)}: {verdict.reason}: {verdict.detail}")
    return data


def placed(locations: Sequence[str], options: IngestOptions) -> pa.Table:
    """Rows of `PLACED`, with no hash. Each container is listed once."""
    files: dict[Location, list[Entry]] = defaultdict(list)
    found = {location: Entry(location) for location in locations}  # Those that are gone stay so.
    for location in locations:
        with suppress(InputError):
            file, member = find_image(location)
            files[file].append(Entry(file.name, member))
    for file, wanted in files.items():
        with Reader(file.parent, options) as reader:
            for entry in reader.entries(_source(file, wanted)):
                found[entry.location(file.parent)] = entry
    rows = [
        {**found[location]._asdict(), "image_id": found[location].image_id, "location": location}
        for location in locations
    ]
    return pa.Table.from_pylist(rows, PLACED)


def _source(file: Location, wanted: Sequence[Entry]) -> SourceFile:
    found = file.stat()
    assert found
    return SourceFile(file.name, found.size, found.modified, tuple(wanted))

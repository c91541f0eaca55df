"""One image by its `location`, as predictions give it."""

from spark_bovw.archive.containers import readings_of
from spark_bovw.archive.entries import OK, Entry
from spark_bovw.archive.files import SourceFile
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError


def find_image(location: str) -> tuple[Location, str | None]:
    """The file, and the member in it."""
    readings = [(Location.parse(path), member) for path, member in readings_of(location)]
    for file, member in readings:
        if (found := file.stat()) and not found.is_folder:
            return file, member
    raise InputError(f"{readings[0][0]} is not a file")


def read_image(location: str) -> bytes:
    file, member = find_image(location)
    found = file.stat()
    assert found
    source = SourceFile(file.name, found.size, found.modified, (Entry(file.name, member),))
    with Reader(file.parent, IngestOptions()) as reader:
        (entry,) = reader.entries(source)
        verdict, data = reader.attempt(entry, bytes)
    if verdict.status != OK or data is None:
        raise InputError(f"{location}: {verdict.reason}: {verdict.detail}")
    return data

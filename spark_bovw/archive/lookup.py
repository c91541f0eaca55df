"""One image by its `location`, as predictions give it."""

from spark_bovw.archive.containers import split_location
from spark_bovw.archive.entries import OK, Entry
from spark_bovw.archive.files import SourceFile
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.reader import Reader
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError


def read_image(location: str) -> bytes:
    path, member = split_location(location)
    file = Location.parse(path)
    if (found := file.stat()) is None or found.is_folder:
        raise InputError(f"{file} is not a file")
    source = SourceFile(file.name, found.size, found.modified, (Entry(file.name, member),))
    with Reader(file.parent, IngestOptions()) as reader:
        (entry,) = reader.entries(source)
        verdict, data = reader.attempt(entry, bytes)
    if verdict.status != OK or data is None:
        raise InputError(f"{location}: {verdict.reason}: {verdict.detail}")
    return data

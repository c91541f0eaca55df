"""Entries as table rows, each with its location and the version of the file that holds it."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from spark_bovw.archive import entries
from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import Entry, SourceFile
from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.parts.cutting import may_have_parts
from spark_bovw.archive.reader import Reader, is_container
from spark_bovw.common.arrow import schema_of
from spark_bovw.common.randomness import digest
from spark_bovw.storage.location import Location

ADDRESS = schema_of("image_id", "location", "version", "source", "tag", siblings=int)
"""`version` and `source` are as in `Origin`. `siblings` is the number of entries of that source,
counting this one; or else one of the two marks below, while that number is not known."""
CONTAINER = 0  # The value of `siblings` for a file whose members or parts are not yet listed.
FOLDER = -1  # The same for a folder.
FOUND = schema_of(entries.SCHEMA, ADDRESS, should_be_image=bool)


READING_ORDER = ("file", "offset", "image_id")


def in_reading_order(rows: pa.Table) -> pa.Table:
    return rows.sort_by([(name, "ascending") for name in READING_ORDER])


class Origin(NamedTuple):
    version: str
    """Changes when the file does."""
    source: str
    """Identifies the file, that version of it, and a manifest's choice of its members."""
    tag: str = ""
    """The store's version tag, such as an ETag. It is null in rows from before format 3."""

    @classmethod
    def of(
        cls, location: str, path: str, stamp: str, selection: str, options: IngestOptions
    ) -> "Origin":
        """`stamp` is SIZE:TIME."""
        if options.image_field and path.lower().endswith(".parquet"):
            stamp += f":{options.image_field}"
        if options.name_encoding:  # It changes the members' names, but not their content.
            selection += options.name_encoding
        if options.cutting and (options.cuts(path) or container_kind(path)):
            selection += digest(options.cutting, options.max_parts)
        return cls(stamp, digest(location, path, stamp, selection))


def addressed(base: Location, found: Iterable[tuple[Entry, Origin, int]]) -> Iterator[pa.Table]:
    """Yield tables of the schema `FOUND`, from triples of entry, origin and sibling count."""
    rows = (
        (*entry, entry.image_id, entry.location(base), *origin, siblings, entry.should_be_image)
        for entry, origin, siblings in found
    )
    while some := list(islice(rows, 8192)):
        yield pa.table(list(map(list, zip(*some, strict=True))), schema=FOUND)


def listed(
    base: Location, options: IngestOptions, files: Iterable[SourceFile | str]
) -> Iterator[pa.Table]:
    """Yield `FOUND` rows for the files, without opening any container.

    A loose file gives its entry. A container gives one row for itself, or a manifest's rows for it.
    """
    reader = Reader(base, options)

    def rows(file: SourceFile | str) -> list[tuple[Entry, Origin, int]]:
        if isinstance(file, str):
            return [(Entry(file), Origin("", ""), FOLDER)]
        stamp = f"{file.size}:{file.modified}"
        origin = Origin.of(str(base / file.path), file.path, stamp, file.selection, options)
        origin = origin._replace(tag=file.tag)
        if is_container(file):
            return [(entry, origin, CONTAINER) for entry in file.wanted or [Entry(file.path)]]
        found = list(reader.entries(file))
        is_source = any(may_have_parts(entry, options) for entry in found)
        return [(entry, origin, CONTAINER if is_source else len(found)) for entry in found]

    return addressed(base, chain.from_iterable(map(rows, files)))

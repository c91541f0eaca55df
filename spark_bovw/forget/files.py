"""Erasing images from single files: tables, summaries, CSV files and pages."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from posixpath import isabs
from typing import Any

from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.archive.names import composed
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import DamagedFileError
from spark_bovw.forget.identity import Images, hashes_at, tails_of
from spark_bovw.storage.location import Location

_EXAMPLES = ("rejected_examples", "examples", "missing_example")


def from_table(images: Images, file: Location) -> None:
    with suppress(FileNotFoundError, DamagedFileError):
        if images.among(file.read_table(["location", "hash"])).any():
            file.write_table(images.without(file.read_table()))


def from_json(images: Images, file: Location) -> None:
    """Remove the images from a JSON file's examples, the only place where it can name them."""
    names = images.ids | images.locations

    def is_named(value: Any) -> bool:
        name = value.get("image_id") if isinstance(value, dict) else value
        return isinstance(name, str) and name in names

    def without(value: Any, *, in_examples: bool) -> Any:
        if isinstance(value, dict):
            return {k: without(v, in_examples=k in _EXAMPLES) for k, v in value.items()}
        if isinstance(value, list):
            kept = (each for each in value if not (in_examples and is_named(each)))
            return [without(each, in_examples=in_examples) for each in kept]
        return None if in_examples and is_named(value) else value

    with suppress(DamagedFileError):  # The last pass reads it as text.
        values = file.read_json()
        if (cleaned := without(values, in_examples=False)) != values:
            file.write_json(cleaned)


def csv_without(images: Images, file: Location, folder: Location) -> bytes | None:
    """Return a CSV file that we wrote without the images' rows, or None if it has no such row.

    The file's paths are relative to `folder`.
    """
    header, *rows = csv.reader(io.StringIO(file.read().decode("utf-8-sig"), newline=""))
    records = [dict(zip(header, row, strict=True)) for row in rows]
    places = [str(folder / record["path"]) for record in records]
    given = {from_cell(record.get("example", "")) for record in records}
    gone = images.locations | _moved(images, [*places, *filter(isabs, given)])
    examples = {tail for location in gone for tail in tails_of(location)}

    def is_named(record: Mapping[str, str], place: str) -> bool:
        """Match by path or hash, or by `example`, which is relative to an unknown folder."""
        example = re.sub(r"^(\.\.?/)+", "", from_cell(record.get("example", "")))
        has_the_hash = from_cell(record.get("hash", "")) in images.hashes
        return place in gone or has_the_hash or example in examples

    kept = [
        row
        for row, record, place in zip(rows, records, places, strict=True)
        if not is_named(record, place)
    ]
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows([header, *kept])
    return text.getvalue().encode("utf-8-sig") if len(kept) < len(rows) else None


def mentions(images: Images, file: Location) -> bool:
    """Whether a page or a table names one of the images, whole or at the end of a path."""
    return images.names.are_in(file.read())


def _moved(images: Images, places: Iterable[str]) -> set[str]:
    """Find the images under paths that a move or a link has changed.

    Such a path ends with an image's id, and no other picture is there.
    """
    others = {*places} - images.locations
    alike = [p for p in others if _has_an_ending(images, p) and not Location.parse(p).is_web]
    present = hashes_at(alike, IngestOptions())
    return {place for place in alike if place not in present or present[place] in images.hashes}


def _has_an_ending(images: Images, path: str) -> bool:
    return not images.endings.isdisjoint(tails_of(composed(path)))

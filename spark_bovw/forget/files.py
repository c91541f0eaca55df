"""Erasing images from single files: summaries, CSV files and pages."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from posixpath import isabs
from typing import Any

from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.archive.names import composed
from spark_bovw.archive.options import IngestOptions
from spark_bovw.errors import DamagedFileError
from spark_bovw.forget.identity import Images
from spark_bovw.forget.paths import hashes_at, tails_of
from spark_bovw.predict.maps.geojson import feature_collection
from spark_bovw.storage.location import Location

_EXAMPLES = ("rejected_examples", "examples", "missing_example")
_STEPS_UP = re.compile(r"^(\.\.?/)+")


@dataclass(frozen=True, kw_only=True)
class _CsvRow:
    cells: list[str]
    location: str
    hash: str
    example: str
    """The image that `similar` found it by. It is relative to an unknown folder, or whole."""


def erase_from_json(images: Images, file: Location) -> None:
    """Remove the images from a JSON file's examples, the only place where it can name them."""
    names = images.ids | images.locations

    def is_named(value: Any) -> bool:
        name = value.get("image_id") if isinstance(value, dict) else value
        return isinstance(name, str) and name in names

    def without(value: Any, *, in_examples: bool) -> Any:
        if isinstance(value, dict):
            return {key: without(each, in_examples=key in _EXAMPLES) for key, each in value.items()}
        if isinstance(value, list):
            kept = (each for each in value if not (in_examples and is_named(each)))
            return [without(each, in_examples=in_examples) for each in kept]
        return None if in_examples and is_named(value) else value

    with suppress(DamagedFileError):  # The last pass reads it as text.
        values = file.read_json()
        cleaned = without(values, in_examples=False)
        if cleaned != values:
            file.write_json(cleaned)


def csv_without(images: Images, file: Location, folder: Location) -> bytes | None:
    """Return a CSV file that we wrote without the images' rows, or None if it has no such row.

    The file's paths are relative to `folder`.
    """
    header, *lines = csv.reader(io.StringIO(file.read().decode("utf-8-sig"), newline=""))
    rows = [_csv_row(header, cells, folder) for cells in lines]
    places = {row.location for row in rows} | {row.example for row in rows if isabs(row.example)}
    gone = images.locations | _moved(images, places)
    examples = {tail for location in gone for tail in tails_of(location)}

    def is_named(row: _CsvRow) -> bool:
        is_example = _STEPS_UP.sub("", row.example) in examples
        return row.location in gone or row.hash in images.hashes or is_example

    kept = [row.cells for row in rows if not is_named(row)]
    if len(kept) == len(rows):
        return None
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([header, *kept])
    return text.getvalue().encode("utf-8-sig")


def geojson_without(images: Images, file: Location) -> bytes:
    """Return a GeoJSON file that we wrote without the images' tiles."""
    features = file.read_json()["features"]
    places = [str(file.parent / feature["properties"]["path"]) for feature in features]
    gone = images.locations | _moved(images, places)
    pairs = zip(features, places, strict=True)
    return feature_collection(feature for feature, place in pairs if place not in gone)


def mentions(images: Images, file: Location) -> bool:
    """Whether a page or a table names one of the images, whole or at the end of a path."""
    return images.names.are_in(file.read())


def _csv_row(header: list[str], cells: list[str], folder: Location) -> _CsvRow:
    values = dict(zip(header, cells, strict=True))
    return _CsvRow(
        cells=cells,
        location=str(folder / values["path"]),
        hash=from_cell(values.get("hash", "")),
        example=from_cell(values.get("example", "")),
    )


def _moved(images: Images, places: Iterable[str]) -> set[str]:
    """Find the images under paths that a move or a link has changed.

    Such a path ends with an image's id, and no other picture is there.
    """
    others = set(places) - images.locations
    alike = [place for place in others if _has_an_ending(images, place)]
    alike = [place for place in alike if not Location.parse(place).is_web]
    present = hashes_at(alike, IngestOptions())
    return {place for place in alike if place not in present or present[place] in images.hashes}


def _has_an_ending(images: Images, path: str) -> bool:
    return not images.endings.isdisjoint(tails_of(composed(path)))

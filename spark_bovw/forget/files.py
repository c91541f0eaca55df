"""Erasing images from single files: tables, summaries, CSV files and pages."""

import csv
import html
import io
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from spark_bovw.archive.label_tables.spreadsheet import from_cell
from spark_bovw.errors import DamagedFileError
from spark_bovw.forget.identity import Images, tails_of
from spark_bovw.report import clip
from spark_bovw.storage.location import Location

_LONGEST = 1024  # The most characters in a name. A picture embedded in a page is longer.
_NAME_IN_JSON = re.compile(r'"(?:name|path)": ("(?:[^"\\]|\\.)*")')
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

    if (cleaned := without(values := file.read_json(), in_examples=False)) != values:
        file.write_json(cleaned)


def csv_without(images: Images, file: Location, folder: Location) -> bytes | None:
    """Return a CSV file that we wrote without the images' rows, or None if it has no such row.

    The file's paths are relative to `folder`.
    """
    header, *rows = csv.reader(io.StringIO(file.read().decode("utf-8-sig"), newline=""))
    examples = {tail for location in images.locations for tail in tails_of(location)}

    def is_named(row: Mapping[str, str]) -> bool:
        """Match by path, or by `example`, which `similar` writes relative to an unknown folder."""
        example = re.sub(r"^(\.\.?/)+", "", from_cell(row.get("example", "")))
        return str(folder / row["path"]) in images.locations or example in examples

    kept = [row for row in rows if not is_named(dict(zip(header, row, strict=True)))]
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL).writerows([header, *kept])
    return text.getvalue().encode("utf-8-sig") if len(kept) < len(rows) else None


def mentions(images: Images, file: Location) -> bool:
    """Whether a page or a table names one of the images, whole or at the end of a path."""
    names = images.ids | images.locations
    names |= {*map(clip, names)}
    text = file.read().decode(errors="replace")
    in_markup = (
        part for each in re.split("[<>]", text) for part in html.unescape(each).split(" = ")
    )
    in_json = (json.loads(each) for each in _NAME_IN_JSON.findall(text))
    cells = re.split(r'[,;\t"\r\n]', text) + text.split('"')
    words = chain(in_markup, in_json) if file.name.lower().endswith(".html") else cells
    return any(
        not names.isdisjoint(tails_of(word.strip())) for word in words if len(word) <= _LONGEST
    )

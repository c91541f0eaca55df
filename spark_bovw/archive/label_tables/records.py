"""Tables whose rows are records: JSON Lines, and the JSON and XML that labelling tools export."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import BinaryIO
from xml.etree import ElementTree

from spark_bovw.archive.label_tables.columns import may_give_labels
from spark_bovw.archive.label_tables.delimited import Rows, text_lines
from spark_bovw.archive.label_tables.label_studio import is_task, task_records
from spark_bovw.archive.label_tables.lists import is_written_list
from spark_bovw.archive.label_tables.spreadsheet import as_cell
from spark_bovw.archive.names import is_named_like_image, split_named
from spark_bovw.archive.spelling import plain_label, visible
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError

_FIRST_RECORDS = 1000


def stored_rows(rows: Iterator[tuple[int, Sequence[object]]]) -> Rows:
    """Turn a Parquet table's header and rows into cells."""
    header = next(rows, None)
    if header is None:
        return
    number, names = header
    yield number, [str(name) for name in names]
    are_predictions = "model_id" in names  # Those spell each class as its model does.
    for line, row in rows:
        yield line, [stored_cell(value, is_exact=are_predictions) for value in row]


def stored_cell(value: object, *, is_exact: bool = False) -> str:
    """A value of JSON or Parquet, as the cell that a CSV file would have for it.

    The spaces around text are dropped, except around a file's name or where it `is_exact`.
    """
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    if isinstance(value, str):
        is_padded = visible(value) != plain_label(value)
        if is_padded and not is_exact and not is_named_like_image(value.strip()):
            value = plain_label(value)
        return value if is_written_list(value) else as_cell(value)
    return "" if value is None else str(value)


def json_lines_rows(stream: BinaryIO) -> Rows:
    def parsed(number: int, line: str) -> tuple[int, Json]:
        with suppress(ValueError, RecursionError):
            values = json.loads(line.strip() or "{}")
            if isinstance(values, dict):
                return number, values
        raise InputError(f"line {number}: not a JSON object")

    return _rows(parsed(*each) for each in enumerate(text_lines(stream), 1))


def json_rows(data: bytes, label_field: str) -> Rows:
    """Read COCO's JSON, either of Label Studio's JSON exports, or any list of records."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"it is not JSON ({error}). With a record on each line, name it .jsonl"
        ) from error
    try:
        if isinstance(document, dict):
            records = [*_coco(document)]
        elif any(map(is_task, document)):
            records = task_records(document, label_field)
        else:
            records = [dict(each) for each in document]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            "it is not a list of records with a path and a label, nor a whole export of Label "
            "Studio, nor COCO's images, annotations and categories"
        ) from error
    return _rows(enumerate(records, 1))


def cvat_rows(data: bytes) -> Rows:
    """Read "CVAT for images" XML. Labels come from tags, or from shapes if the file has no tag."""
    try:
        images = ElementTree.fromstring(data).findall("image[@name]")
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"it is not XML ({error})") from error
    if not images:
        raise InputError('it names no image; from CVAT, export "CVAT for images"')
    marks = "tag[@label]" if any(each.find("tag") is not None for each in images) else "*[@label]"
    subsets = {image.get("subset", "") for image in images}
    splits = set(map(split_named, subsets)) - {None}
    # CVAT calls a subset that nobody set `default`. Beside a held-out one, it is for training.
    renamed = {"default": "train" if splits - {"train"} else None}
    records = (
        {
            "path": image.get("name"),
            "label": [*dict.fromkeys(mark.get("label") for mark in image.iterfind(marks))] or None,
            "split": renamed.get(image.get("subset", ""), image.get("subset")) if splits else None,
        }
        for image in images
    )
    return _rows(enumerate(records, 1))


def _coco(document: Json) -> Iterator[Json]:
    """An image has the categories of its annotations. One with no annotation is unlabelled."""
    names = {each["id"]: each["name"] for each in document["categories"]}
    ids = Counter(image["id"] for image in document["images"])
    if repeated := [each for each, count in ids.items() if count > 1]:
        raise InputError(f"two images have the id {repeated[0]}")
    labels = defaultdict(list)
    for each in document.get("annotations", ()):
        if each["image_id"] not in ids or each["category_id"] not in names:
            raise InputError(
                f"an annotation is of image {each['image_id']!r} and category "
                f"{each['category_id']!r}, and the file does not list both"
            )
        labels[each["image_id"]].append(names[each["category_id"]])
    for image in document["images"]:
        yield {"path": image["file_name"], "label": [*dict.fromkeys(labels[image["id"]])] or None}


def _rows(numbered: Iterable[tuple[int, Json]]) -> Rows:
    records = ((number, values) for number, values in numbered if values)
    first = list(islice(records, _FIRST_RECORDS))
    header = list(dict.fromkeys(key for _, values in first for key in values))
    columns = [[stored_cell(values.get(key)) for _, values in first] for key in header]
    if len(first) == _FIRST_RECORDS and not may_give_labels(header, columns):
        header.append("label")  # Only later rows may have one.
    yield 0, header
    for number, values in chain(first, records):
        yield number, [stored_cell(values.get(key)) for key in header]

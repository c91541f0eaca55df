"""Several labels in one cell, as JSON, Python, NumPy, Spark and Label Studio write them."""

import ast
import json
import re
from collections.abc import Iterator, Sequence

from spark_bovw.archive.spelling import plain_label
from spark_bovw.errors import InputError

_QUOTED = r"'[^'\\]*'|\"[^\"\\]*\""
_NUMPY = re.compile(rf"\[\s*(?:(?:{_QUOTED})\s+)+(?:{_QUOTED})\s*\]")
_BARE = re.compile(r"\[[^\[\]{}]*\]|\{[^\[\]{}:]*\}")
_STARTS = re.compile(r"[\[{]\s*[\[{'\"]|\(\s*['\"]")
_PAIR = re.compile(r"\[\s*([01]|true|false)[\s,]+([01]|true|false)\s*\]", re.IGNORECASE)
_KEYS = ("choices", "taxonomy", "labels", "label", "tags", "name", "class")


def is_written_list(text: str) -> bool:
    """Whether the text starts like a list or a record, and so cannot be meant as one label."""
    return bool(_STARTS.match(text))


def labels_in(cell: str) -> list[str] | None:
    """Return the labels listed in a cell, or None if the cell is a single label and not a list."""
    cell = cell.strip()
    if not (is_written_list(cell) or _BARE.fullmatch(cell)):
        return None
    labels = [label for label in map(plain_label, labels_of(_parsed(cell))) if label]
    are_scores = all(re.fullmatch(r"[01]|[01]?\.\d*|True|False", label) for label in labels)
    if are_scores and (len({*labels}) < len(labels) or any("." in each for each in labels[1:])):
        raise _marks_error(cell)
    return list(dict.fromkeys(labels))


def refuse_pairs_of_marks(cells: Sequence[str]) -> None:
    """Refuse a column of only pairs like `[0, 1]`: it is one-hot, though one pair may be tags."""
    filled = [cell for cell in cells if cell]
    if filled and all(_PAIR.fullmatch(cell) for cell in filled):
        raise _marks_error(filled[0])


def _marks_error(cell: str) -> InputError:
    return InputError(
        f"the label {cell[:60]} looks like a mark for each class; give each class a column "
        "of its own, or list the classes' names"
    )


def labels_of(value: object) -> Iterator[str]:
    """Yield the labels in a parsed value. A path in a taxonomy is one label, such as `tree/oak`."""
    if isinstance(value, list | tuple | set):
        yield from (label for each in value for label in labels_of(each))
    elif isinstance(value, dict):
        keys = [key for key in _KEYS if key in value]
        keys += [key for key in value if str(key).endswith("labels")]  # of boxes and other shapes
        if keys[:1] == ["taxonomy"] and isinstance(value["taxonomy"], list):
            yield from ("/".join(labels_of(path)) for path in value["taxonomy"])
        elif keys:
            yield from labels_of(value[keys[0]])
        elif value:
            raise InputError(
                f"the label is a record of {', '.join(map(str, value))[:60]}; it must be a name, "
                "a list of names, or a record with one of those under label"
            )
    elif value is not None:
        yield str(value)


def _parsed(cell: str) -> object:
    if _NUMPY.fullmatch(cell):  # NumPy writes no commas, and Python would join the names.
        return [name[1:-1] for name in re.findall(_QUOTED, cell)]
    if not is_written_list(cell):
        inner = cell[1:-1]
        return inner.split() if re.fullmatch(r"[\d.\s]+", inner) else inner.split(",")
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    raise InputError(
        f'the label {cell[:60]} starts as a list, but is not one; write it as ["a", "b"], or '
        "put an apostrophe before a label that is meant so"
    )

"""Label Studio's exports. A project may ask several questions, of the image or of its regions.

Only one question gives the labels. Answers about a region never do, unless the user names their
question.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum

from spark_bovw.archive.grouping import usual_group_columns
from spark_bovw.common.types import Json
from spark_bovw.errors import InputError

_CHOSEN = {"choices", "taxonomy"}
_GEOMETRY = {"x", "points", "rle", "vertices", "start", "sequence"}
_BOOKKEEPING = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_BOOKKEEPING |= {"agreement", "image_id", "split", "group", ""}


class QuestionKind(Enum):
    OF_IMAGE = "a choice for the whole image"
    SHAPES = "the labels of boxes and other shapes"
    OF_REGIONS = "a choice for each shape"


def is_task(record: Json) -> bool:
    return isinstance(record.get("data"), dict) and "annotations" in record


def task_records(tasks: Sequence[Json], label_field: str) -> list[Json]:
    """Return a record for each annotation that a person gave. Predictions are no labels."""
    questions: dict[str, QuestionKind] = {}
    for task in tasks:
        for results in _annotations(task):
            questions |= _questions_in(results)
    is_imported = label_field != "label" and any(label_field in task["data"] for task in tasks)
    asked = None
    if not is_imported or label_field in questions:
        asked = _chosen_question(questions, label_field)
    records = []
    for task in tasks:
        data = {key: value for key, value in task["data"].items() if key.lower() != "label"}
        answers = [_answers_in(results).get(asked) for results in _annotations(task)]
        if asked is None:
            records.append(data | {"label": None})
            continue
        given = [data | {label_field: answer} for answer in answers if answer]
        records += given or [data | {label_field: None}]
    return records


def is_flat_export(header: Sequence[str]) -> bool:
    """Whether the columns are those of the CSV or the JSON-MIN export."""
    return {"annotation_id", "annotator"} <= set(map(_snake_case, header))


def label_columns(header: Sequence[str], values: Sequence[Sequence[str]], path: int) -> list[str]:
    """List the columns of a flat export that may hold the labels. Each is named for a question.

    `label` is often what was imported, so `choice` comes before it.
    """
    others = {*usual_group_columns(header), header[path]}
    cells = {
        name: list(map(_parsed, column))
        for name, column in zip(header, values, strict=True)
        if name not in others and _snake_case(name) not in _BOOKKEEPING
    }
    has_shapes = any(_holds_shapes(cell) for column in cells.values() for cell in column)
    names = [name for name in cells if not (has_shapes and any(map(_is_of_regions, cells[name])))]
    for usual in ("choice", "label"):
        if found := [name for name in names if _snake_case(name) == usual]:
            return found
    return names


def _annotations(task: Json) -> list[list[Json]]:
    return [each["result"] for each in task["annotations"] if not each.get("was_cancelled")]


def _questions_in(results: list[Json]) -> dict[str, QuestionKind]:
    """A choice for a region has that region's geometry, and its id."""
    regions = {each.get("id") for each in results if each.get("value", {}).keys() & _GEOMETRY}
    questions = {}
    for result in results:
        keys = result.get("value", {}).keys()
        is_of_region = bool(keys & _GEOMETRY) or result.get("id") in regions - {None}
        if keys & _CHOSEN:
            questions[_name(result)] = (
                QuestionKind.OF_REGIONS if is_of_region else QuestionKind.OF_IMAGE
            )
        elif any(key.endswith("labels") for key in keys):
            questions[_name(result)] = QuestionKind.SHAPES
    return questions


def _answers_in(results: list[Json]) -> dict[str | None, list[Json]]:
    answers: defaultdict[str | None, list[Json]] = defaultdict(list)
    for result in results:
        value = result.get("value", {})
        if any(key in _CHOSEN or key.endswith("labels") for key in value):
            answers[_name(result)].append(value)
    return answers


def _name(result: Json) -> str:
    return str(result.get("from_name") or result.get("type") or "choice")


def _chosen_question(questions: dict[str, QuestionKind], label_field: str) -> str | None:
    """Choose the question that is named, or else the only one about the image, or else shapes."""
    if not label_field or not questions:
        return None
    if label_field == "label":
        names = [name for name in questions if questions[name] is QuestionKind.OF_IMAGE]
        names = names or [name for name in questions if questions[name] is QuestionKind.SHAPES]
        if "label" in names:
            return "label"
    else:
        names = [name for name in questions if name.lower() == label_field.lower()]
    if len(names) == 1:
        return names[0]
    listed = ", ".join(f"{name} ({kind.value})" for name, kind in questions.items())
    raise InputError(
        f"say which question gives the labels: set ingest.label_field to one of {listed}"
    )


def _snake_case(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def _parsed(cell: str) -> list[object]:
    """The results that a flat export lists in a cell. One choice for an image is not in a list."""
    with suppress(ValueError, RecursionError):
        value = json.loads(cell)
        if isinstance(value, list | dict):
            return value if isinstance(value, list) else [value]
    return []


def _holds_shapes(results: list[object]) -> bool:
    return any(isinstance(each, dict) and each.keys() & _GEOMETRY for each in results)


def _is_of_regions(results: list[object]) -> bool:
    """A region's single choice loses its geometry here, but those of several regions are a list."""
    return any(
        isinstance(each, str)
        or (isinstance(each, dict) and each.keys() & _CHOSEN and each.keys() & _GEOMETRY)
        for each in results
    )

"""The files of answers that `serve` writes. All such files in a folder are one label table.

Each server writes only a file of its own, so no two writers meet. The latest answer about an image
counts, and an empty label withdraws the earlier ones.
"""

import re
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from spark_bovw.archive.label_tables.delimited import Rows, delimited_rows
from spark_bovw.archive.label_tables.spreadsheet import as_cell, from_cell
from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.errors import DamagedFileError
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

_NAME = re.compile(r"answers-\d{8}-\d{6}-[0-9a-f]{8}\.csv")


class Answer(NamedTuple):
    path: str
    """Relative to the folder, as in any label table."""
    label: str
    split: str
    """`sample` for an image of the random sample, and otherwise empty."""
    answered_at: datetime


def new_file_name() -> str:
    return f"answers-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}.csv"


def holds_answers(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def answer_files(folder: Location) -> list[Stat]:
    return [child for child in folder.children() if holds_answers(child.name)]


def read_answers(folder: Location, file: Stat) -> list[Answer]:
    """A person may have edited the file. A row with no time is as new as the file is."""
    table = folder / file.name
    modified = datetime.fromtimestamp(float(file.modified or 0) / 1e9, UTC)
    try:
        with table.open() as stream:
            header, *rows = (cells for _, cells in delimited_rows(stream, USUAL_LIMITS))
        names = [cell.strip().lower() for cell in header]
        return [_answer(dict(zip(names, row, strict=False)), modified) for row in rows]
    except (KeyError, ValueError) as error:
        raise DamagedFileError(
            f"{table} must keep the columns path, label, split and answered_at, with times such "
            f"as 2025-03-09T14:15:02+00:00 ({error})"
        ) from error


def latest(answers: Iterable[Answer]) -> dict[str, Answer]:
    """The answer that counts for each path."""
    return {each.path: each for each in sorted(answers, key=lambda each: each.answered_at)}


def standing_answers(folder: Location) -> list[Answer]:
    answers = (each for file in answer_files(folder) for each in read_answers(folder, file))
    return [answer for answer in latest(answers).values() if answer.label]


def answer_rows(folder: Location) -> Rows:
    yield 1, ["path", "label", "split"]
    for line, answer in enumerate(standing_answers(folder), 2):
        yield line, [answer.path, as_cell(answer.label), answer.split]


def _answer(cells: dict[str, str], modified: datetime) -> Answer:
    typed = from_cell(cells.get("answered_at", ""))
    time = datetime.fromisoformat(typed).astimezone(UTC) if typed else modified
    return Answer(cells["path"], from_cell(cells["label"]), cells.get("split", "").strip(), time)

"""A folder's answers about the rows of a catalogue."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from spark_bovw.archive.label_tables.answers import Answer
from spark_bovw.archive.label_tables.spreadsheet import locations_from, paths_from
from spark_bovw.archive.names import SAMPLE
from spark_bovw.archive.spelling import plain_label
from spark_bovw.errors import InputError
from spark_bovw.queries.labelling.answer_book import AnswerBook
from spark_bovw.queries.labelling.catalogue import Catalogue
from spark_bovw.storage.location import Location

LONGEST_LABEL = 200


@dataclass(frozen=True)
class Change:
    image_id: str
    label: str
    """An empty one withdraws the answer."""
    replacing: str | None = None
    """If given, the change is made only while this is the answer. So undo spares a later one."""


class Answering:
    def __init__(self, catalogue: Catalogue, folder: Location) -> None:
        self._catalogue = catalogue
        self._book = AnswerBook(folder)
        self._row_of: dict[str, int | None] = {}
        self.by_row: dict[int, Answer] = {}

    @property
    def strangers(self) -> int:
        """How many answers are about images that the index lacks."""
        answers = self._book.answers.values()
        return sum(self._row_of[each.path] is None for each in answers if each.label)

    @property
    def has_labels(self) -> bool:
        return any(answer.label for answer in self.by_row.values())

    def label(self, row: int) -> str:
        return self.by_row[row].label if row in self.by_row else ""

    def refresh(self) -> bool:
        """Take in what other servers have saved. Returns whether there was any."""
        if not self._book.refresh():
            return False
        location_of = locations_from(self._book.folder)
        new = {path: location_of(path) for path in self._book.answers if path not in self._row_of}
        rows = self._catalogue.rows_at(list(new.values())) if new else {}
        self._row_of |= {path: rows.get(location) for path, location in new.items()}
        pairs = ((self._row_of[path], answer) for path, answer in self._book.answers.items())
        self.by_row = {row: answer for row, answer in pairs if row is not None}
        return True

    def save(self, changes: Sequence[Change], sample: Collection[int]) -> None:
        """Store all the changes, or none. `sample` has the rows of the random sample."""
        path_of = paths_from(self._book.folder)
        new: dict[int, Answer] = {}
        for change in changes:
            row = self._catalogue.row_of(change.image_id)
            earlier = new.get(row) or self.by_row.get(row)
            if change.replacing not in (None, earlier.label if earlier else ""):
                continue
            (location,) = self._catalogue.column("location", [row])
            path = path_of(location)
            is_sample = row in sample or (earlier is not None and earlier.split == SAMPLE)
            split = SAMPLE if is_sample else ""
            new[row] = Answer(path, _checked(change.label), split, self._book.time_for(path))
        if new:
            self._book.add(list(new.values()))
            self._row_of |= {answer.path: row for row, answer in new.items()}
            self.by_row |= new


def _checked(typed: str) -> str:
    label = plain_label(typed) or ""
    if len(label) > LONGEST_LABEL or not (label or not typed) or any(c < " " for c in label):
        raise InputError(f"a label is one line of 1 to {LONGEST_LABEL} visible characters")
    return label

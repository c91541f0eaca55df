"""The answers in a folder, which other servers may add to, and this server's own file there."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain

from spark_bovw.archive.label_tables.answers import (
    Answer,
    answer_files,
    latest,
    new_file_name,
    read_answers,
)
from spark_bovw.archive.label_tables.spreadsheet import as_csv, locations_from
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

_ROWS_IN_A_FILE = 1000  # Each answer writes the file again, so a full one is left alone.
_MOMENT = timedelta(microseconds=1)


class AnswerBook:
    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self.answers: dict[str, Answer] = {}
        """The latest for each path."""
        self._files: dict[str, tuple[Stat, list[Answer]]] = {}
        self._own_name = new_file_name()

    def refresh(self) -> bool:
        """Read the files that others have written or edited. Returns whether any has changed."""
        present = {file.name: file for file in answer_files(self.folder)}
        known = {name: file for name, (file, _) in self._files.items()}
        if present == known:
            return False
        if present.get(self._own_name) != known.get(self._own_name):
            self._own_name = new_file_name()  # A person has edited ours, so it is now theirs.
        self._files = {
            name: self._files[name] if known.get(name) == file else self._read(file)
            for name, file in present.items()
        }
        self.answers = latest(chain(*(answers for _, answers in self._files.values())))
        return True

    def time_for(self, path: str) -> datetime:
        """Now, or just after the last answer about the image, if another clock was ahead."""
        now = datetime.now(UTC)
        last = self.answers.get(path)
        return max(now, last.answered_at + _MOMENT) if last else now

    def add(self, new: Sequence[Answer]) -> None:
        """When this returns, the answers are stored. Call `refresh` first."""
        earlier = self._files[self._own_name][1] if self._own_name in self._files else []
        if len(earlier) >= _ROWS_IN_A_FILE:
            self._own_name = new_file_name()
            earlier = []
        answers = list(latest([*earlier, *new]).values())
        location_of = locations_from(self.folder)
        rows = [
            (location_of(each.path), each.label, each.split, each.answered_at.isoformat())
            for each in answers
        ]
        (self.folder / self._own_name).write(as_csv(Answer._fields, rows, self.folder))
        (written,) = (each for each in answer_files(self.folder) if each.name == self._own_name)
        self._files[self._own_name] = written, answers
        self.answers |= latest(new)

    def _read(self, file: Stat) -> tuple[Stat, list[Answer]]:
        return file, read_answers(self.folder, file)

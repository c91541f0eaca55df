"""The columns of a label table that say when in a video its label holds."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spark_bovw.archive.label_tables.columns import NOT_TEXT, Cells, plain_name, text_at
from spark_bovw.archive.parts.places import TimeRange
from spark_bovw.errors import InputError

_UNIT = r"(time(stamp)?)?\(?(s|secs?|seconds)?\)?"
_START = re.compile(rf"(time|t)?(start|begin|from){_UNIT}")
_END = re.compile(rf"(time|t)?(end|stop|to|until){_UNIT}")
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d{1,8}(?:[.,]\d*)?|[.,]\d+) ?s?")
_TO_THE_END = 999_999_999.0


class TimeColumns(NamedTuple):
    start: int | None
    end: int | None

    @classmethod
    def of(cls, header: Cells) -> "TimeColumns":
        names = [plain_name(cell) for cell in header]
        return cls(_first_match(_START, names), _first_match(_END, names))

    def range_of(self, cells: Cells) -> TimeRange | None:
        """A row with neither time is about the whole video. An empty end is the video's end."""
        start = _seconds(text_at(cells, self.start))
        end = _seconds(text_at(cells, self.end))
        if start is None and end is None:
            return None
        if self.start is None or self.end is None:
            raise InputError("a range of time needs both of the columns start and end")
        span = TimeRange(start or 0, _TO_THE_END if end is None else end)
        if span.end < span.start:
            raise InputError(f"it ends at {span.end:g} seconds, before its start at {span.start:g}")
        return span


def _first_match(pattern: re.Pattern[str], names: Sequence[str]) -> int | None:
    return next((number for number, name in enumerate(names) if pattern.fullmatch(name)), None)


def _seconds(cell: str | None) -> float | None:
    if cell is None:
        return None
    match = _TIME.fullmatch(cell.removeprefix(NOT_TEXT))
    if not match:
        raise InputError(f"{cell!r} is no time; write seconds, as 75.5, or H:MM:SS, as 0:01:15.5")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds

"""The columns that say whose an image is: which patient's, lesion's or video's.

A group from a column that we chose by its name is written as `patient_id=P17`. So a run can say
which column it took, and can tell that group from one that the user asked for.
"""

import re
from collections.abc import Iterable, Sequence

from spark_bovw.archive.spelling import plain_label

_PEOPLE = ("patient", "subject", "participant")
# Alone, these words often name the class, so they need an ending such as `_id`.
_THINGS = (
    *("group", "person", "individual", "donor", "animal", "case", "study", "exam", "visit"),
    *("lesion", "specimen", "slide", "series", "video", "sequence", "burst"),
)
_KINDS = (*_PEOPLE, *_THINGS)  # Each usually holds several of those that follow it.
_ENDING = "[ _.-]?(?:id|uid|uuid|instance[ _-]?uid|no|nr|num|number|code)"

USUAL_NAME = f"(?:{'|'.join(_KINDS)}){_ENDING}|{'|'.join(_PEOPLE)}"
"""A pattern that Python, Spark and DuckDB read alike. Match it without regard to case."""

_UNKNOWN = ("", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "unknown")


def usual_group_columns(names: Iterable[str]) -> list[str]:
    """Return those of the names that are usual for a grouping column, the widest kind first."""
    usual = [name for name in names if re.fullmatch(USUAL_NAME, name, re.IGNORECASE)]
    return sorted(usual, key=_rank)


def usual_group(columns: Sequence[str], cells: Sequence[str | None]) -> str | None:
    """Return a row's group, from the first of the columns in which it has a value.

    The columns are not combined, since lesions or visits are often numbered within each patient.
    """
    for column, cell in zip(columns, cells, strict=True):
        value = plain_label(cell or "")
        if value.lower() not in _UNKNOWN:
            return f"{column}={value}"
    return None


def _rank(name: str) -> int:
    return next(n for n, kind in enumerate(_KINDS) if name.lower().startswith(kind))

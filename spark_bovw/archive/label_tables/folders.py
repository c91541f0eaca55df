"""The tables that `--labels` names. A folder stands for all the label tables in it."""

from collections.abc import Iterable

from spark_bovw.archive.label_tables.answers import holds_answers, standing_answers
from spark_bovw.archive.label_tables.manifest import SUFFIXES
from spark_bovw.archive.lakes import refuse_other_tables
from spark_bovw.errors import InputError
from spark_bovw.storage.base import Stat
from spark_bovw.storage.location import Location

_ENDINGS = (*SUFFIXES, ".parquet", ".geojson")
_NOT_TABLES = (".", "~$")  # hidden files, and the lock that Excel puts beside an open workbook


def tables_at(locations: Iterable[Location]) -> list[Location]:
    """Replace each folder with its tables, the oldest first, so that the latest answer wins."""
    return [table for location in locations for table in _tables_at(location)]


def _tables_at(location: Location) -> list[Location]:
    found = location.stat()
    if found is None or not found.is_folder or _is_one_table(location):
        return [location]
    refuse_other_tables(location)
    tables = tables_in(location)
    if not tables:
        raise InputError(
            f"--labels {location} is a folder with no label table in it; "
            "save one there, such as a CSV file with the columns path and label"
        )
    return tables


def tables_in(folder: Location) -> list[Location]:
    """The oldest first. The files of `serve` are one table, for which their newest stands."""
    files = sorted(filter(_is_table, folder.children()), key=lambda file: file.modified or 0)
    names = [file.name for file in files]
    left_out = [name for name in names if holds_answers(name)]
    if left_out and standing_answers(folder):
        left_out.pop()
    return [folder / name for name in names if name not in left_out]


def _is_one_table(folder: Location) -> bool:
    """Whether the folder holds the parts of one Parquet or Delta table."""
    return folder.name.lower().endswith(".parquet") or (folder / "_delta_log").stat() is not None


def _is_table(child: Stat) -> bool:
    name = child.name.lower()
    return name.endswith(_ENDINGS) and not name.startswith(_NOT_TABLES)

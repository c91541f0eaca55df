"""The tables that `--labels` names. A folder stands for all the label tables in it."""

from collections.abc import Iterable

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
    tables = [child for child in location.children() if _is_table(child)]
    if not tables:
        raise InputError(
            f"--labels {location} is a folder with no label table in it; "
            "save one there, such as a CSV file with the columns path and label"
        )
    tables.sort(key=lambda table: table.modified or 0)
    return [location / table.name for table in tables]


def _is_one_table(folder: Location) -> bool:
    """Whether the folder holds the parts of one Parquet or Delta table."""
    return folder.name.lower().endswith(".parquet") or (folder / "_delta_log").stat() is not None


def _is_table(child: Stat) -> bool:
    name = child.name.lower()
    return name.endswith(_ENDINGS) and not name.startswith(_NOT_TABLES)

"""Deleting many files. A store takes a request for each, so tasks share all but a few."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import pyarrow as pa

from spark_bovw.common.arrow import Batches, schema_of, values_of
from spark_bovw.common.sequences import split_evenly
from spark_bovw.storage.location import Location, delete_files

if TYPE_CHECKING:
    from spark_bovw.engine.base import Engine
    from spark_bovw.engine.table import Table

_NAMES = schema_of("name")
_FEW_ON_A_STORE = 32  # One round of the driver's threads deletes these.
_FEW_LOCAL = 10_000
_MOST_TASKS = 1024


def remove_folder(engine: "Engine", folder: Location) -> None:
    """Delete a folder with all that it holds."""
    first = list(islice(_paths_below(folder), _few(folder) + 1))
    if len(first) > _few(folder):
        with engine.scope():
            names = shared_among_cores(paths_below(engine, folder))
            names.apply(partial(_delete_named, folder), _NAMES).rows()
    folder.delete()


def remove_files(engine: "Engine", files: Sequence[Location]) -> None:
    if not files:
        return
    few = _few(files[0])
    if len(files) <= few:
        delete_files(files)
    else:
        engine.map(delete_files, split_evenly(files, math.ceil(len(files) / few)))


def paths_below(engine: "Engine", folder: Location) -> "Table":
    """A table with the `name` of each file below a folder, which one task lists."""
    return engine.produce(_listed, [folder], _NAMES)


def shared_among_cores(paths: "Table") -> "Table":
    return paths.in_groups(paths.engine.task_count(_MOST_TASKS, per_core=1), "name")


def _few(place: Location) -> int:
    return _FEW_ON_A_STORE if place.scheme else _FEW_LOCAL


def _paths_below(folder: Location, start: str = "") -> Iterator[str]:
    for child in folder.scan():
        if child.is_folder:
            yield from _paths_below(folder / child.name, f"{start}{child.name}/")
        else:
            yield start + child.name


def _listed(folder: Location) -> Batches:
    yield pa.table([list(_paths_below(folder))], schema=_NAMES)


def _delete_named(folder: Location, names: Batches) -> list[pa.Table]:
    delete_files([folder / name for name in values_of(names, "name")])
    return []

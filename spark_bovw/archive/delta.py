"""The current version of a Delta table: its live files, their deleted rows, and its columns.

`deltalake` replays a local copy of the log. So it never reaches a store itself, and a table is read
with the same credentials and endpoints as any other file.
"""

import json
import re
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename, dirname, join
from tempfile import TemporaryDirectory
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.randomness import digest
from spark_bovw.common.types import Integers, Json
from spark_bovw.errors import InputError, needing
from spark_bovw.storage.base import THREADS, Stat
from spark_bovw.storage.location import Location

if TYPE_CHECKING:
    import deltalake

LOG = "_delta_log"

_RANDOM_PREFIX = re.compile("[A-Za-z0-9]{1,4}")  # Some tables spread their files over such folders.
_KNOWN_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening"}
_KNOWN_FEATURES |= {"v2Checkpoint", "vacuumProtocolCheck", "variantShredding", "variantType"}
_UUID_CHARACTERS = 20  # They end a deletion vector's path, and what comes before is its folder.
_KEPT_TABLES = 8
_EXPORT = (
    'export it as plain Parquet, as with spark.read.format("delta").load(TABLE).write.parquet(NEW)'
)


class LiveFile(NamedTuple):
    partition: Mapping[str, str | None]
    """The columns that have one value for the whole file, which does not store them."""
    deleted: Integers
    """The numbers of the rows that a deletion vector hides."""


@dataclass(frozen=True)
class DeltaTable:
    folder: Location
    version: int
    schema: pa.Schema
    stored_names: Mapping[str, str]
    """Each column's name in the files. It differs from the table's where columns are mapped."""
    files: Mapping[str, LiveFile]
    """By their paths from the folder."""

    def file_at(self, location: Location) -> LiveFile | None:
        return self.files.get(location.path_from(self.folder) or "")

    def names_in(self, folder: Location) -> set[str]:
        """The live files in one of the table's folders, and the folders there that hold some."""
        return self._names.get(folder.path_from(self.folder) or "", set())

    def tag_of(self, file: LiveFile) -> str:
        """Changes when the table reads the same bytes differently. It is empty for a plain file."""
        mapped = {name: stored for name, stored in self.stored_names.items() if name != stored}
        return digest(mapped, file.deleted.tolist()) if mapped or len(file.deleted) else ""

    @cached_property
    def _names(self) -> dict[str, set[str]]:
        names: dict[str, set[str]] = {}
        for path in self.files:
            while path:
                names.setdefault(dirname(path), set()).add(basename(path))
                path = dirname(path)
        return names


_loaded: dict[Location, tuple[DeltaTable, Stat | None]] = {}
"""The tables that this process has read, each with the state of its last commit's file."""
_loading = Lock()


def delta_table(folder: Location) -> DeltaTable | None:
    """Return the current version of the table that is this folder, or None if it is no table."""
    if not _has_log(folder):
        return None
    with _loading:
        table, commit = _loaded.pop(folder, (None, None))
        if table is None or not _is_current(table, commit):
            table = _load(folder)
            commit = _commit(folder, table.version).stat()
        _loaded[folder] = table, commit
        if len(_loaded) > _KEPT_TABLES:
            del _loaded[next(iter(_loaded))]
    return table


def delta_table_around(folder: Location) -> DeltaTable | None:
    """Return the table that would own a Parquet file in this folder."""
    return next(filter(None, map(delta_table, _possible_roots(folder))), None)


def above_partitions(folder: Location) -> Location:
    """Go up past the folders that are named like `label=cat`."""
    while "=" in folder.name:
        folder = folder.parent
    return folder


def _possible_roots(folder: Location) -> list[Location]:
    roots = [folder]
    while "=" in roots[-1].name:
        roots.append(roots[-1].parent)
    if _RANDOM_PREFIX.fullmatch(roots[-1].name):
        roots.append(roots[-1].parent)
    return roots


def _has_log(folder: Location) -> bool:
    with suppress(PermissionError, InputError):  # A policy may grant only what is below the folder.
        found = None if folder.is_web else (folder / LOG).stat()
        return found is not None and found.is_folder
    return False


def _commit(folder: Location, version: int) -> Location:
    return folder / LOG / f"{version:020}.json"


def _is_current(table: DeltaTable, commit: Stat | None) -> bool:
    is_same = commit is not None and _commit(table.folder, table.version).stat() == commit
    return is_same and _commit(table.folder, table.version + 1).stat() is None


def _load(folder: Location) -> DeltaTable:
    with needing("delta"):
        import deltalake

    with TemporaryDirectory(prefix="spark-bovw-") as scratch:
        copy = Location.parse(scratch).resolved()
        _copy(_log_files(folder), folder, copy)
        try:
            return _read(deltalake.DeltaTable(copy.path), folder, copy)
        except (deltalake.exceptions.DeltaError, pa.ArrowException, OSError) as error:
            cause = str(error).replace(copy.path, str(folder)).strip().partition("\n")[0]
            raise InputError(
                f"the Delta table {folder} cannot be read ({cause}); repair it, or {_EXPORT}"
            ) from error


def _log_files(folder: Location) -> list[str]:
    """List the last checkpoint that is known to be whole, and all that follows it."""
    log = folder / LOG
    first = 0
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        first = int((log / "_last_checkpoint").read_json()["version"])
    names = [child.name for child in log.scan() if re.match(r"\d{20}\.", child.name)]
    if not any(name.startswith(f"{first:020}.checkpoint") for name in names):
        first = 0
    names = [name for name in names if int(name[:20]) >= first and not name.endswith(".crc")]
    names += [f"_sidecars/{each.name}" for each in (log / "_sidecars").scan() if not each.is_folder]
    return [f"{LOG}/{name}" for name in names]


def _copy(paths: Iterable[str], source: Location, target: Location) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda path: (source / path).copy_to(target / path), paths))


def _read(table: "deltalake.DeltaTable", folder: Location, copy: Location) -> DeltaTable:
    features = {name.removesuffix("-preview") for name in table.protocol().reader_features or ()}
    if unknown := features - _KNOWN_FEATURES:
        raise InputError(f"the Delta table {folder} needs {', '.join(sorted(unknown))}; {_EXPORT}")
    files = _live_files(table, folder, copy, has_vectors="deletionVectors" in features)
    return DeltaTable(
        folder=folder,
        version=table.version(),
        stored_names=_stored_names(table, folder),
        schema=pa.schema(table.schema().to_arrow()),
        files=files,
    )


def _live_files(
    table: "deltalake.DeltaTable", folder: Location, copy: Location, *, has_vectors: bool
) -> dict[str, LiveFile]:
    actions = pa.table(table.get_add_actions())
    if not len(actions):
        return {}
    paths = [unquote(path) for path in actions["path"].to_pylist()]
    _check_paths(paths, folder)
    partitions = {
        name: pc.struct_field(actions["partition"], [name]).cast(pa.string()).to_pylist()
        for name in table.metadata().partition_columns
    }
    deleted = {}
    if has_vectors:
        _copy_vectors(actions["deletion_vector"].drop_null().to_pylist(), folder, copy)
        deleted = _deleted_rows(table, copy)
    if deleted.keys() - set(paths):
        raise InputError(f"the Delta table {folder} deletes rows of no known file; {_EXPORT}")
    return {
        path: LiveFile(
            partition={name: values[number] for name, values in partitions.items()},
            deleted=deleted.get(path, np.empty(0, np.int64)),
        )
        for number, path in enumerate(paths)
    }


def _stored_names(table: "deltalake.DeltaTable", folder: Location) -> dict[str, str]:
    fields = json.loads(table.schema().to_json())["fields"]
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") == "none":
        return {field["name"]: field["name"] for field in fields}
    _check_nested(fields, folder)
    return {field["name"]: _stored_name(field) for field in fields}


def _check_paths(paths: list[str], folder: Location) -> None:
    """Each file must lead back to its table, since a task may be given the file alone."""
    for inner in sorted({dirname(path) for path in paths}):
        if folder not in _possible_roots(folder / inner) or ":/" in inner or inner[:1] == "/":
            raise InputError(
                f"the Delta table {folder} keeps files outside its usual folders, as a shallow "
                f"clone does; make a deep clone, or {_EXPORT}"
            )


def _stored_name(field: Json) -> str:
    return str(field["metadata"].get("delta.columnMapping.physicalName", field["name"]))


def _check_nested(fields: list[Json], folder: Location) -> None:
    for field in fields:
        inner = field["type"].get("fields", []) if isinstance(field["type"], dict) else []
        if any(each["name"] == "bytes" and _stored_name(each) != "bytes" for each in inner):
            raise InputError(
                f"the Delta table {folder} maps the fields of its image column {field['name']}; "
                f"store the bytes in a column of their own, or {_EXPORT}"
            )


def _copy_vectors(vectors: list[Json], folder: Location, copy: Location) -> None:
    stored = (each["pathOrInlineDv"] for each in vectors if each["storageType"] == "u")
    prefixes = {path[:-_UUID_CHARACTERS] for path in stored}
    is_absolute = any(each["storageType"] == "p" for each in vectors)
    if is_absolute or not all(map(_RANDOM_PREFIX.fullmatch, prefixes - {""})):
        raise InputError(f"the Delta table {folder} keeps deletion vectors elsewhere; {_EXPORT}")
    for prefix in prefixes:
        names = (child.name for child in (folder / prefix).scan())
        _copy((join(prefix, n) for n in names if n.startswith("deletion_vector_")), folder, copy)


def _deleted_rows(table: "deltalake.DeltaTable", copy: Location) -> dict[str, Integers]:
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            _, _, path = unquote(uri).partition(f"{copy.path}/")
            deleted[path] = pc.indices_nonzero(pc.invert(kept.values)).to_numpy().astype(np.int64)
    return deleted

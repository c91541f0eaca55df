"""Encodings that no row points to are kept for 30 days, and then erased.

They are those of images that have left, and those that an unfinished job has made. Files in
`_index/retained/` list them, and are named by the time at which they were written. An image that
comes back, or a job that starts again, finds its encodings there.
"""

import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from time import time as now

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import Batches, one_row, schema_of, values_of
from spark_bovw.engine import Engine, Table, by_chunk, read_files, remove_files
from spark_bovw.index.encodings import POINTER, Root, erase, hashes_in
from spark_bovw.index.folder import IndexFolder
from spark_bovw.index.verdicts import IS_NOT_DOUBTFULLY_FLAT
from spark_bovw.ledger import Ledger, matching
from spark_bovw.storage.location import Location

DAYS = 30
RETAINED = schema_of("image_id", "location", POINTER)

_DAY = 24 * 3600
_FILE = re.compile(r"(\d+)-[0-9a-f]{32}\.parquet")
_NOTED = schema_of("name", is_planned=bool)
_SMALL_FILE = 1 << 20
_FILES_OF_A_DAY = 4


def all_files(folder: IndexFolder) -> list[Location]:
    found = (folder / "retained").children()
    return [folder / "retained" / child.name for child in found if _FILE.fullmatch(child.name)]


def current_files(folder: IndexFolder) -> list[Location]:
    return [file for file in all_files(folder) if not _has_expired(file)]


def expired_files(folder: IndexFolder) -> list[Location]:
    return list(filter(_has_expired, all_files(folder)))


def write_lists(folder: IndexFolder, stale: Table | None, fresh: Table) -> list[Location]:
    """Before describing, list the encodings that this job plans and those that it will drop.

    Returns the files that list the planned ones, which are to be removed once the job has
    committed.
    """
    key = ("image_id", *POINTER.names)
    placed = "chunk IS NOT NULL"
    rows = fresh.where(placed).select(*RETAINED.names, is_planned="true")
    if stale is not None:
        old = stale.where(f"{placed} AND {IS_NOT_DOUBTFULLY_FLAT}")
        old = old.select(*RETAINED.names, is_planned="false")
        rows = rows.join(old, *key, how="anti").union(old.join(rows, *key, how="anti"))
    noted = rows.apply(partial(_note, folder / "retained", int(now())), _NOTED).rows()
    return [folder / "retained" / row.name for row in noted if row.is_planned]


def sweep(engine: Engine, folder: IndexFolder, ledger: Ledger, expired: Sequence[Location]) -> None:
    """Erase the unused encodings that the `expired` lists name, and merge small lists.

    Only the job that committed `ledger` may call this, with lists that had expired before its
    commit.
    """
    if expired:
        old = read_files(engine, expired, POINTER).distinct().cache()
        others = [file for file in all_files(folder) if file not in expired]
        used = matching(old.select("hash"), POINTER, ledger, files=others).cache()
        unused = old.join(used, *POINTER.names, how="anti").cache()
        task = partial(_erase_rows, folder.encodings(ledger))
        by_chunk(task, unused, unused.select("chunk").distinct().count(), POINTER).rows()
        gone = old.select("hash").join(used, "hash", how="anti").cache()
        remove_descriptors(folder, gone)
        blank_seen_hashes(engine, folder, lambda seen: seen.join(gone, "hash", how="semi"))
        remove_files(engine, expired)
    _merge(current_files(folder))


def _erase_rows(root: Root, chunks: Batches) -> list[pa.Table]:
    """Erase the given rows from each file of their chunks."""
    folders = root.channel_folders()
    for chunk in chunks:
        for file in (root.file(name, chunk["chunk"][0].as_py()) for name in folders):
            if unused := hashes_in(file).intersection(chunk["hash"].to_pylist()):
                erase(file, unused)
    return []


def remove_descriptors(folder: IndexFolder, hashes: Table) -> None:
    if kept := folder.descriptor_folders():
        hashes.apply(partial(_remove_descriptors, kept), POINTER).rows()


def blank_seen_hashes(
    engine: Engine, folder: IndexFolder, choose: Callable[[Table], Table]
) -> None:
    """Blank the hashes that `choose` selects in the dictionaries' lists of the images they saw."""
    for file in folder.dictionary_files():
        arrays = file.read_arrays()
        names = [name for name in arrays if name.endswith(".seen")]
        seen = np.unique(np.concatenate([arrays[name] for name in names])).astype(str)
        table = engine.table(pa.table({"hash": pa.array(seen[seen != ""], pa.string())}))
        if chosen := [row.hash.encode() for row in choose(table).rows()]:
            for name in names:
                arrays[name][np.isin(arrays[name], chosen)] = b""
            file.write_arrays(arrays)


def _time_of(file: Location) -> int:
    return int(file.name.partition("-")[0])


def _has_expired(file: Location) -> bool:
    return now() - _time_of(file) > DAYS * _DAY


def _write(folder: Location, seconds: int, rows: pa.Table) -> str:
    name = f"{seconds}-{uuid.uuid4().hex}.parquet"
    (folder / name).write_table(rows)
    return name


def _note(folder: Location, seconds: int, batches: Batches) -> Batches:
    for rows in filter(len, batches):
        for is_planned in rows["is_planned"].unique().to_pylist():
            chosen = rows.filter(pc.field("is_planned") == is_planned).select(RETAINED.names)
            yield one_row(_NOTED, _write(folder, seconds, chosen.cast(RETAINED)), is_planned)


def _merge(current: Sequence[Location]) -> None:
    """Merge each day's small lists, so that few files are left. Two jobs may do this at once."""
    days = defaultdict(list)
    for file in current:
        days[_time_of(file) // _DAY].append(file)
    for of_a_day in days.values():
        if len(of_a_day) <= _FILES_OF_A_DAY:
            continue
        small = list(filter(_is_small, of_a_day))[: 2 * _FILES_OF_A_DAY]
        if len(small) > _FILES_OF_A_DAY:
            with suppress(FileNotFoundError):
                rows = pa.concat_tables(file.read_table() for file in small)
                _write(small[0].parent, max(map(_time_of, small)), rows)
                for file in small:
                    file.delete()


def _is_small(file: Location) -> bool:
    found = file.stat()
    return found is not None and found.size < _SMALL_FILE


def _remove_descriptors(folders: Collection[Location], hashes: Batches) -> list[pa.Table]:
    for name in values_of(hashes, "hash"):
        for folder in folders:
            (folder / f"{name}.parquet").delete()
    return []

"""The files that a manifest or a label table names."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby, islice

from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import Entry, SourceFile
from spark_bovw.errors import InputError
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location


def named_files(manifest: Location, base: Location, rows: Iterable[Entry]) -> Iterator[SourceFile]:
    """Each file's size and time. The rows are sorted by file, and their offset is their line."""
    files = (list(some) for _, some in groupby(rows, lambda row: row.file))
    with ThreadPoolExecutor(THREADS) as pool:
        while some := list(islice(files, 4096)):  # Each call in flight costs memory.
            yield from pool.map(partial(_examine, manifest, base), some)


def _examine(manifest: Location, base: Location, rows: list[Entry]) -> SourceFile:
    firsts: dict[str, Entry] = {}
    for row in sorted(rows, key=lambda row: (row.image_id, row.offset)):
        first = firsts.setdefault(row.image_id, row)
        if first != row._replace(offset=first.offset):
            raise InputError(
                f"{manifest}: lines {first.offset} and {row.offset} disagree about {row.image_id}"
            )
    path, wanted = rows[0].file, tuple(row._replace(offset=0) for row in firsts.values())
    try:
        found = (base / path).stat()
    except PermissionError:  # Of no known size or time. Reading it will give the reason.
        return SourceFile(path, 1, 0, wanted)
    if found is None:
        return SourceFile(path, 0, None, wanted)
    if found.is_folder:
        raise InputError(f"{manifest}: {path} is a folder; each row must name one image")
    if container_kind(path) and wanted[0].member is None:
        raise InputError(f"{manifest}: {path} holds many files; name one as {path}!NAME")
    return SourceFile(path, found.size, found.modified, wanted)

"""A table's rows as entries, each with the path that a listing would give its image."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import chain, islice
from posixpath import dirname, isabs, join, normpath

from spark_bovw.archive.entries import Entry
from spark_bovw.archive.manifest import Manifest
from spark_bovw.archive.paths import Folder, Path, Search, is_plain, tidy
from spark_bovw.common.storage import Location
from spark_bovw.common.stores.base import THREADS
from spark_bovw.common.uris import in_full
from spark_bovw.errors import InputError

_TRIED_ROWS, _ROWS_AT_ONCE = 64, 4096


def located(
    table: Manifest,
    rows: Iterator[Entry],
    starts: Iterable[Location],
    images: Callable[[], Iterable[Entry]],
    base: Location | None,
) -> Iterator[Entry]:
    """Paths start where most of the first are found. If none is, they are sought among `images`."""
    if table.member:
        folder, container = dirname(table.member.member or ""), table.member.file
        for row in rows:
            yield row._replace(file=container, member=normpath(join(folder, tidy(row.file)[0])))
        return
    first = list(islice(rows, _TRIED_ROWS))
    rows = chain(first, rows)
    with ThreadPoolExecutor(THREADS) as pool:
        typed = [row.file for row in first]
        hits = {
            f: sum(map(bool, pool.map(f.find, typed))) for f in map(Folder, dict.fromkeys(starts))
        }
        start = max(hits, key=lambda folder: (hits[folder], folder.has_refused))
        is_lost = not (hits[start] or start.has_refused) and not any(
            isabs(path) or "://" in in_full(path) for path in typed
        )
        search, rebased = Search(images, table.file.name), _rebaser(start.location, base)
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            odd = [row.file for row in some if not is_plain(row.file)]
            found = dict(zip(odd, pool.map(start.find, odd), strict=True))
            for row in some:
                try:
                    path = search.find(row.file, row.split) if is_lost else None
                    file, member = path or rebased(found.get(row.file) or _as_meant(row.file))
                except InputError as error:
                    raise InputError(f"{table}, line {row.offset}: {error}") from error
                yield row._replace(file=file, member=member)


def _as_meant(typed: str) -> Path:
    if "\n" in typed.strip():
        raise InputError("a cell spans lines; is a quote left open?")
    return tidy(typed)


def _rebaser(start: Location, base: Location | None) -> Callable[[Path], Path]:
    """Gives a path from `base` where it leads below that, also through a link."""
    resolved = lru_cache(4096)(Location.resolved)

    def rebased(path: Path) -> Path:
        if base is None:
            return path
        file = start / path[0]
        below = file.path_from(base) or (resolved(file.parent) / file.name).path_from(
            resolved(base)
        )
        return below or str(file), path[1]

    return rebased

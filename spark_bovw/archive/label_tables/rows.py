"""A table's rows as entries, each with the path that a listing would give its image."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from posixpath import dirname, isabs, join, normpath

from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import Entry, SourceFile
from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.label_tables.moves import find_move
from spark_bovw.archive.label_tables.paths import Folder, Path, is_plain, tidy
from spark_bovw.archive.label_tables.search import Search, as_served, is_foreign
from spark_bovw.common.uris import in_full, is_signed, is_url, why_not_stored, without_secrets
from spark_bovw.errors import InputError
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location

_TRIED_ROWS, _ROWS_AT_ONCE = 64, 4096


def located(
    table: Manifest,
    rows: Iterator[Entry],
    starts: Iterable[Location],
    images: Callable[[], Iterable[Entry]],
    base: Location | None,
) -> Iterator[Entry]:
    """Resolve the rows' paths from that folder of `starts` in which most of the first are found.

    If few are found, the table or the archive may have moved. Or the table may leave out folders or
    endings, or be from another machine; its images are then sought among `images`.
    """
    if table.member:
        folder, container = dirname(table.member.member or ""), table.member.file
        for row in rows:
            yield row._replace(file=container, member=normpath(join(folder, tidy(row.file)[0])))
        return
    rows = (row._replace(file=as_served(row.file)) for row in rows)
    first = list(islice(rows, _TRIED_ROWS))
    rows = chain(first, rows)
    with ThreadPoolExecutor(THREADS) as pool:
        typed = [row.file for row in first]
        folders = [*map(Folder, dict.fromkeys(starts))]
        tried = {folder: [*pool.map(folder.find, typed)] for folder in folders}
        start = max(folders, key=lambda each: (sum(map(bool, tried[each])), each.has_refused))
        lost = [path for path, hit in zip(typed, tried[start], strict=True) if not hit]
        move = None
        if 2 * len(lost) > len(typed) and not start.has_refused:
            move = find_move(lost, table.file.parent, base, pool)
        is_searched = lost == typed and not (move or start.has_refused)
        is_inside = base is None or table.file.path_from(base) is not None
        search, rebased = Search(images, table.file.name), _rebaser(start.location, base)

        def sought(row: Entry) -> Path | None:
            """Search for the image by the end of its path, if the path seems foreign or partial.

            Other paths are not searched for, since cameras give different images the same names.
            """
            path = row.file.strip()
            if is_foreign(path):
                return search.find(path, row.split, may_start_elsewhere=True)
            if not is_searched or "://" in in_full(path):
                return None
            if not isabs(path):
                return search.find(path, row.split, may_start_elsewhere=False)
            is_elsewhere = is_inside and not Location.parse(path).path_from(start.location)
            return search.find(path, row.split, may_start_elsewhere=True) if is_elsewhere else None

        def look_up(path: str) -> Path | None:
            """Find the file at its path, or else where it has moved to."""
            if (found := start.find(path)) or not (move and (found := move.find(path))):
                return found
            file = move.folder.location / found[0]
            return file.path_from(start.location) or str(file), found[1]

        while some := list(islice(rows, _ROWS_AT_ONCE)):
            odd = [
                row.file for row in some if move or is_foreign(row.file) or not is_plain(row.file)
            ]
            found = dict(zip(odd, pool.map(look_up, odd), strict=True))
            for row in some:
                try:
                    path = None if found.get(row.file) else sought(row)
                    file, member = path or rebased(found.get(row.file) or _as_meant(row.file))
                except InputError as error:
                    raise InputError(f"{table}, line {row.offset}: {error}") from error
                yield row._replace(file=file, member=member)


def _storable(file: str, start: Location) -> str:
    """Strip or refuse credentials in a path, since it becomes an `image_id`, stored and shown."""
    if is_url(file) and not is_signed(file):  # Its other options are checked before it is stored.
        return file
    if (plain := without_secrets(file)) == file:
        return file
    other = Location.parse(file)
    if other.is_web:
        raise InputError(f"the URL of {other} {why_not_stored(file)}")
    if (other.scheme, other.host) != (start.scheme, start.host):  # Else the table's credentials do.
        raise InputError(
            f"the path of {other} holds credentials, which would be stored with its results; "
            "take them out, and give them in the store's environment variables"
        )
    return plain


def _as_meant(typed: str) -> Path:
    if "\n" in typed.strip():
        raise InputError("a cell spans lines; is a quote left open?")
    return tidy(typed)


def _rebaser(start: Location, base: Location | None) -> Callable[[Path], Path]:
    """Return a function that makes a path relative to `base` if it is below it, even via a link."""
    resolved = lru_cache(4096)(Location.resolved)

    def rebased(path: Path) -> Path:
        if base is None:
            return _storable(path[0], start), path[1]
        file = start / _storable(path[0], start)
        below = file.path_from(base) or (resolved(file.parent) / file.name).path_from(
            resolved(base)
        )
        return below or str(file), path[1]

    return rebased


def named_files(manifest: Location, base: Location, rows: Iterable[Entry]) -> Iterator[SourceFile]:
    """Stat each file that the rows name. Rows are sorted by file, and `offset` is their line."""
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
    except PermissionError:  # Size and time are unknown. Reading the file will report why.
        return SourceFile(path, 1, 0, wanted)
    if found is None:
        return SourceFile(path, 0, None, wanted)
    if found.is_folder:
        raise InputError(f"{manifest}: {path} is a folder; each row must name one image")
    if container_kind(path) and wanted[0].member is None:
        raise InputError(f"{manifest}: {path} holds many files; name one as {path}!NAME")
    return SourceFile.of(path, found, wanted)

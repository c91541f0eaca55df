"""A table's rows as entries, each with the path that a listing would give its image."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import chain, groupby, islice
from posixpath import dirname, isabs, join, normpath

from spark_bovw.archive.containers import container_kind
from spark_bovw.archive.entries import Entry, SourceFile
from spark_bovw.archive.label_tables.manifest import Manifest
from spark_bovw.archive.label_tables.moves import find_move
from spark_bovw.archive.label_tables.paths import Folder, ImagePath, is_plain, tidy
from spark_bovw.archive.label_tables.search import SuffixSearch, as_served, is_foreign
from spark_bovw.common.uris import in_full, is_signed, is_url, why_not_stored, without_secrets
from spark_bovw.errors import InputError
from spark_bovw.storage.base import THREADS
from spark_bovw.storage.location import Location

_TRIED_ROWS = 64
_ROWS_AT_ONCE = 4096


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
        folder = dirname(table.member.member or "")
        for row in rows:
            member = normpath(join(folder, tidy(row.file).file))
            yield row._replace(file=table.member.file, member=member)
        return
    rows = (row._replace(file=as_served(row.file)) for row in rows)
    first = list(islice(rows, _TRIED_ROWS))
    rows = chain(first, rows)
    with ThreadPoolExecutor(THREADS) as pool:
        resolver = _Resolver(table, [row.file for row in first], starts, images, base, pool)
        while some := list(islice(rows, _ROWS_AT_ONCE)):
            yield from resolver.resolve(some)


class _Resolver:
    """Resolves a table's paths, in the way that works best for those `typed` in its first rows."""

    def __init__(
        self,
        table: Manifest,
        typed: Sequence[str],
        starts: Iterable[Location],
        images: Callable[[], Iterable[Entry]],
        base: Location | None,
        pool: Executor,
    ) -> None:
        self._table = table
        self._pool = pool
        self._start, lost = _best_start(typed, starts, pool)
        self._move = None
        if 2 * len(lost) > len(typed) and not self._start.has_refused:
            self._move = find_move(lost, table.file.parent, base, pool)
        self._is_searched = lost == typed and not self._move and not self._start.has_refused
        self._is_in_archive = base is None or table.file.path_from(base) is not None
        self._search = SuffixSearch(images, table.file.name)
        self._rebased = _rebaser(self._start.location, base)

    def resolve(self, rows: Sequence[Entry]) -> Iterator[Entry]:
        unclear = [row.file for row in rows if self._needs_look_up(row.file)]
        found = dict(zip(unclear, self._pool.map(self._look_up, unclear), strict=True))
        for row in rows:
            try:
                if known := found.get(row.file):
                    path = self._rebased(known)
                else:
                    path = self._sought(row) or self._rebased(_as_meant(row.file))
            except InputError as error:
                raise InputError(f"{self._table}, line {row.offset}: {error}") from error
            yield row._replace(file=path.file, member=path.member)

    def _needs_look_up(self, typed: str) -> bool:
        return self._move is not None or is_foreign(typed) or not is_plain(typed)

    def _look_up(self, typed: str) -> ImagePath | None:
        """Find the file at its path, or else where it has moved to."""
        found = self._start.find(typed)
        if found or self._move is None:
            return found
        moved = self._move.find(typed)
        if moved is None:
            return None
        file = self._move.folder.location / moved.file
        return ImagePath(file.path_from(self._start.location) or str(file), moved.member)

    def _sought(self, row: Entry) -> ImagePath | None:
        """Search for the image by the end of its path, if the path seems foreign or partial.

        Other paths are not searched for, since cameras give different images the same names.
        """
        path = row.file.strip()
        if is_foreign(path):
            return self._search.find(path, row.split, may_start_elsewhere=True)
        if not self._is_searched or "://" in in_full(path):
            return None
        if not isabs(path):
            return self._search.find(path, row.split, may_start_elsewhere=False)
        if self._is_in_archive and not Location.parse(path).path_from(self._start.location):
            return self._search.find(path, row.split, may_start_elsewhere=True)
        return None


def _best_start(
    typed: Sequence[str], starts: Iterable[Location], pool: Executor
) -> tuple[Folder, list[str]]:
    """Return the folder in which most of the paths are found, and the paths that are not."""
    lost: dict[Folder, list[str]] = {}
    for folder in map(Folder, dict.fromkeys(starts)):
        found = pool.map(folder.find, typed)
        lost[folder] = [path for path, hit in zip(typed, found, strict=True) if not hit]
    best = max(lost, key=lambda folder: (-len(lost[folder]), folder.has_refused))
    return best, lost[best]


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


def _as_meant(typed: str) -> ImagePath:
    if "\n" in typed.strip():
        raise InputError("a cell spans lines; is a quote left open?")
    return tidy(typed)


def _rebaser(start: Location, base: Location | None) -> Callable[[ImagePath], ImagePath]:
    """Return a function that makes a path relative to `base` if it is below it, even via a link."""
    resolved = lru_cache(4096)(Location.resolved)

    def rebased(path: ImagePath) -> ImagePath:
        if base is None:
            return ImagePath(_storable(path.file, start), path.member)
        file = start / _storable(path.file, start)
        below = file.path_from(base)
        if not below:
            below = (resolved(file.parent) / file.name).path_from(resolved(base))
        return ImagePath(below or str(file), path.member)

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
    path = rows[0].file
    wanted = tuple(row._replace(offset=0) for row in firsts.values())
    try:
        found = (base / path).stat()
    except PermissionError:  # Size and time are unknown. Reading the file will report why.
        return SourceFile(path, size=1, modified=0, wanted=wanted)
    if found is None:
        return SourceFile(path, size=0, modified=None, wanted=wanted)
    if found.is_folder:
        raise InputError(f"{manifest}: {path} is a folder; each row must name one image")
    if container_kind(path) and wanted[0].member is None:
        raise InputError(f"{manifest}: {path} holds many files; name one as {path}!NAME")
    return SourceFile.of(path, found, wanted)

"""Walking folders, in portions that tasks can share. No file is opened but a table's log."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from spark_bovw.archive.entries import SourceFile
from spark_bovw.archive.lakes import current
from spark_bovw.archive.only import is_below
from spark_bovw.storage.base import PARTIAL, THREADS, Stat
from spark_bovw.storage.location import Location
from spark_bovw.storage.ownership import is_debris

_AHEAD = 256  # children of each folder that a thread fetches; the rest are streamed
_SIGNS = {"stages": "../inventory.parquet", "_index": "ledger", "_memory": "ledger"}


@dataclass(frozen=True)
class Walk:
    root: Location
    out: Location | None = None
    """The job's output folder, resolved."""
    outputs: frozenset[str] = frozenset()
    """The names in `out` that are not listed."""
    only: tuple[str, ...] = ()
    """The places to list, if not all."""

    def portion(self, folders: Iterable[str], size: int) -> Iterator[SourceFile | str]:
        """Files below the folders, until `size` are found; and then the folders that are left."""
        waiting = list(folders)
        count = 0
        with ThreadPoolExecutor(THREADS) as pool:
            while waiting and count < size:
                some = waiting[-THREADS:]
                del waiting[-THREADS:]
                for folder, children in zip(some, pool.map(self.children, some), strict=True):
                    for child in children:
                        count += 1
                        path = f"{folder}/{child.name}" if folder else child.name
                        if child.is_folder:
                            waiting.append(path)
                        else:
                            yield SourceFile.of(path, child)
        yield from waiting

    def children(self, folder: str) -> Iterator[Stat]:
        location = self.root / folder
        if _is_loop(location) or (folder and _holds_working_files(location)):
            return iter(())
        hidden = self.outputs if location.resolved() == self.out else ()
        found = self._scan(location)
        if not is_debris(f"{folder}/"):
            found = current(location, found, is_whole=self._lists_all_of(location))
        children = (
            child
            for child in found
            if child.name not in hidden and not PARTIAL.fullmatch(child.name)
        )
        try:
            return chain(list(islice(children, _AHEAD)), children)
        except PermissionError:
            if is_debris(f"{folder}/"):
                return iter(())
            raise

    def _lists_all_of(self, folder: Location) -> bool:
        return not self.only or is_below(str(folder), self.only)

    def _scan(self, folder: Location) -> Iterator[Stat]:
        """List a folder. Above the `only` places, stat just their paths: listing may be slow."""
        if self._lists_all_of(folder):
            return folder.scan()
        paths = filter(None, ((folder / place).path_from(folder) for place in self.only))
        names = sorted({path.partition("/")[0] for path in paths})
        return filter(None, ((folder / name).stat() for name in names))


def _is_loop(folder: Location) -> bool:
    """Whether a local folder is a link to one that the path has already passed through."""
    if folder.scheme or not Path(folder.path).is_symlink():
        return False
    return any(parent.samefile(folder.path) for parent in Path(folder.path).parents)


def _holds_working_files(folder: Location) -> bool:
    """Whether the folder holds a job's internal tables, which could be mistaken for images."""
    sign = _SIGNS.get(folder.name)
    return sign is not None and (folder / sign).stat() is not None

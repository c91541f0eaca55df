"""What S3 and GCS share: a folder is only the start of some keys, and nothing is renamed."""

from collections.abc import Iterator

from pyarrow import fs

from spark_bovw.storage.arrow import ArrowStore, as_stat
from spark_bovw.storage.base import ODD_NAMES, Stat


class Bucket(ArrowStore):
    def stat(self, path: str) -> Stat | None:
        """Some tools mark a folder with an empty object of the same name."""
        found = super().stat(path)
        if found and not (found.is_folder or found.size) and any(self.scan(path)):
            return Stat(found.name, True)
        return found

    def write(self, path: str, data: bytes | memoryview) -> None:
        self._put(path, data)  # An object appears when it is closed.

    def _scan_all_keys(self, path: str) -> Iterator[Stat]:
        """A folder's children, from every key below it."""
        folders = set()
        for info in self._listed(path, deep=True):
            key, is_file = info.path[len(self._root + path) + 1 :], info.type == fs.FileType.File
            name, slash, _ = key.partition("/")
            if name in ODD_NAMES:
                yield from [Stat(key, False, 0, None)] * is_file
            elif is_file and not slash:
                yield as_stat(info)
            elif name not in folders:
                folders.add(name)
                yield Stat(name, True)

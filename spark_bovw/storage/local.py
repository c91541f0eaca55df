"""Local disk, and whatever is mounted on it.

After a power cut, a file that was renamed but never synced may be empty. So the files that a commit
is made of are synced, and so is any that replaces another. Each holds much work. Those that come
one for each image are not, and nor are temporary ones: a job that lacks them makes them again.
"""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from pyarrow import fs

from spark_bovw.common.uris import Address
from spark_bovw.errors import InputError
from spark_bovw.storage.arrow import ArrowStore
from spark_bovw.storage.base import Stat, Store, partial_beside

_STORED = (".json", ".npz", ".parquet", ".faiss", ".onnx", ".model", ".csv")
_MADE_AGAIN = re.compile(r"/(_bovw_temporary|_journal|_index/descriptors)/")


class Local(ArrowStore):
    def stat(self, path: str) -> Stat | None:
        found = super().stat(path)
        if found is None or found.is_folder:
            return found
        with suppress(FileNotFoundError):
            return _of_file(found.name, Path(path).stat())
        return None

    def scan(self, path: str) -> Iterator[Stat]:
        """Use `os.scandir`: pyarrow omits broken links, and raises on a name that is not UTF-8."""
        with os.scandir(path) as entries:
            yield from filter(None, map(_stat, entries))

    def write(self, path: str, data: bytes | memoryview) -> None:
        file = Path(path)
        is_stored = path.endswith(_STORED) or file.exists()
        if not is_stored or _MADE_AGAIN.search(path):
            super().write(path, data)
            return
        new_folders = [*takewhile(lambda folder: not folder.exists(), file.parents)]
        self._system.create_dir(str(file.parent))
        partial = Path(partial_beside(path))
        try:
            with partial.open("wb") as stream:
                stream.write(data)
                stream.flush()
                _sync(stream.fileno())
            partial.replace(file)
        except BaseException:
            partial.unlink(missing_ok=True)
            raise
        for added in (file, *new_folders):
            _sync_folder(added.parent)


def connect(_: Address) -> Store:
    return Local(fs.LocalFileSystem())


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # Some mounts cannot.
            raise


def _sync_folder(folder: Path) -> None:
    """Make the names in a folder last. One that we may write but not read is passed over."""
    with suppress(PermissionError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _stat(entry: os.DirEntry[str]) -> Stat | None:
    """None for a file that went away as its folder was being listed."""
    name = os.fsencode(entry.name).decode(errors="backslashreplace")
    if name != entry.name and entry.is_dir():
        raise InputError(f"{Path(entry).with_name(name)}: rename this folder, in UTF-8")
    if name != entry.name or (entry.is_symlink() and not Path(entry).exists()):
        return Stat(name, is_folder=False, modified=None)
    if entry.is_dir():
        return Stat(name, is_folder=True)
    with suppress(FileNotFoundError):
        return _of_file(name, entry.stat())
    return None


def _of_file(name: str, status: os.stat_result) -> Stat:
    """Use the inode's change time as the tag. Unlike the modification time, it cannot be set."""
    return Stat(name, False, status.st_size, status.st_mtime_ns, f"{status.st_ctime_ns:x}")

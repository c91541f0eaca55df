"""A lock on a local folder. It leaves no file, and ends with its process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location


@contextmanager
def locked(folder: Location, refusal: str) -> Iterator[None]:
    """Make the folder and lock it, or raise `refusal`. Where there are no locks, go on."""
    if folder.scheme:
        yield
        return
    try:
        Path(folder.path).mkdir(parents=True, exist_ok=True)
    except (NotADirectoryError, FileExistsError):
        raise InputError(f"{folder}: a file stands where a folder should be") from None
    descriptor = os.open(folder.path, os.O_RDONLY)
    try:
        if _is_held_by_another(descriptor):
            raise InputError(refusal)
        yield
    finally:
        os.close(descriptor)


def _is_held_by_another(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # NFS, for one, locks only what is open for writing.
        return isinstance(error, BlockingIOError)
    return False

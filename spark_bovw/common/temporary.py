"""Folders in TMPDIR. What a killed job left there is removed by the next one."""

import fcntl
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "spark-bovw-"
_MARK = f".locked-on-{platform.node()}"  # A lock may not reach other machines that share TMPDIR.


@contextmanager
def private_folder() -> Iterator[Path]:
    """A new folder that only this user can read, and that is locked for as long as it is used."""
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_MARK}"):
        with suppress(OSError), _locked(mark.parent):
            shutil.rmtree(mark.parent)
    with ExitStack() as held, tempfile.TemporaryDirectory(prefix=_PREFIX) as name:
        with suppress(OSError):  # Not every file system has locks.
            held.enter_context(_locked(Path(name)))
            Path(name, _MARK).touch()
        yield Path(name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)

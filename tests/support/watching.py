"""Which files any process opens, as Linux's inotify reports them."""

import ctypes
import os
import struct
import sys
from contextlib import contextmanager, suppress

import pytest

_OPEN = 0x20
_IS_FOLDER = 0x40000000
_HEADER = struct.Struct("iIII")


@contextmanager
def opened_in(root, *, folders=False):
    """A set that is filled at the end: the paths of the files, or else of the folders."""
    if sys.platform != "linux":
        pytest.skip("needs inotify")
    library = ctypes.CDLL(None)
    found = set()
    data = b""
    handle = library.inotify_init1(os.O_NONBLOCK)
    places = [root, *(each for each in root.rglob("*") if each.is_dir())]
    watched = {library.inotify_add_watch(handle, bytes(each), _OPEN): each for each in places}
    assert min(watched) > 0
    try:
        yield found
        with suppress(BlockingIOError):
            while True:
                data += os.read(handle, 1 << 16)
    finally:
        os.close(handle)
    while data:
        watch, mask, _, length = _HEADER.unpack_from(data)
        name = data[_HEADER.size :][:length].rstrip(b"\0")
        data = data[_HEADER.size + length :]
        if mask & _OPEN and bool(mask & _IS_FOLDER) == folders:
            found.add(str((watched[watch] / os.fsdecode(name)).relative_to(root)))

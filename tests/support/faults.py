"""A job that stops dead at a chosen change to storage. Its tasks run in the test's process."""

import errno
import os
from contextlib import contextmanager
from itertools import count
from unittest.mock import patch

from spark_bovw.storage.location import Location


class Killed(BaseException):
    pass


@contextmanager
def failing_after(changes, folder, *, disk_is_full=False):
    """No later write in the folder takes effect; nor any removal, unless the disk is full."""
    made = count()
    write = Location.write
    delete = Location.delete

    def fail_if_due(place):
        if not place.path.startswith(str(folder)) or next(made) < changes:
            return
        if not disk_is_full:
            raise Killed
        with place._access():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def failing_write(place, *arguments):
        fail_if_due(place)
        write(place, *arguments)

    def failing_delete(place, *arguments):
        if not disk_is_full and place.stat():
            fail_if_due(place)
        delete(place, *arguments)

    with in_one_process(), patch.multiple(Location, write=failing_write, delete=failing_delete):
        yield


def in_one_process():
    return patch("spark_bovw.common.machine.cores", lambda: 1)

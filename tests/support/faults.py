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

    def guarded(change):
        def attempt(place, *arguments):
            is_counted = place.path.startswith(str(folder)) and (
                change is write or not disk_is_full
            )
            if is_counted and (change is write or place.stat()) and next(made) >= changes:
                if not disk_is_full:
                    raise Killed
                with place._access():
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            change(place, *arguments)

        return attempt

    with in_one_process(), patch.multiple(Location, write=guarded(write), delete=guarded(delete)):
        yield


def in_one_process():
    return patch("spark_bovw.common.machine.cores", lambda: 1)

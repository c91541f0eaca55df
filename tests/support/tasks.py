"""Functions that tests run in workers, which must be able to import them."""

import os
import time

import pyarrow as pa

from spark_bovw.errors import InputError


def fail_first(folder, number):
    if number == 0:
        raise InputError('a "mistake"\nof yours')
    (folder / str(number)).write(b"")
    time.sleep(0.3)


def load_and_note(folder, rows):
    (number,) = rows["id"].to_pylist()
    (folder / f"{number}-{time.time_ns()}").write(b"")
    yield number


def noted_row(folder, number):
    """One row. Each call leaves a file in the folder."""
    (folder / f"{number}-{time.time_ns()}").write(b"")
    yield pa.table({"id": [number]})


def as_one_row(batches):
    """A task's keys, in the order in which it got them."""
    yield pa.table({"keys": [[key for batch in batches for key in batch["key"].to_pylist()]]})


def die_once(folder, number):
    """Ends its own process, the first time."""
    if number == 3 and not (folder / "died").stat():
        (folder / "died").write(b"")
        os._exit(1)
    return number


def wait_long(folder, number):
    (folder / str(os.getpid())).write(b"")
    time.sleep(60)


def as_sums(number):
    return {"sum": number}

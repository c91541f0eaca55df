"""Functions that tests run on executors, which must be able to import them."""

import time

from spark_bovw.errors import InputError


def fail_first(folder, number):
    if number == 0:
        raise InputError('a "mistake"\nof yours')
    (folder / str(number)).write(b"")
    time.sleep(0.3)


def load_and_note(folder, numbers):
    for number in numbers:
        (folder / f"{number}-{time.time_ns()}").write(b"")
        yield number


def as_sums(number):
    return {"sum": number}

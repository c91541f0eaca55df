"""Replaces one file until it is killed. Usage: writer.py URI FIRST_VERSION

With `cut SHARE` for the version, it dies about that far through a large write.
"""

import signal
import sys
import time
from itertools import cycle

from spark_bovw.storage.location import Location

LARGE = 0


def version(number):
    """Its first byte says what all of it must be. One in eight is long."""
    if number == LARGE:
        size = 64 << 20
    elif number % 8 == 0:
        size = 12 << 20
    else:
        size = 1000 + number
    return bytes([number]) * size


def version_in(file):
    """Which one it holds. Part of one is a failure."""
    data = file.read()
    is_whole = data and data == version(data[0])
    assert is_whole, f"{len(data)} bytes, of versions {set(data)}"
    return data[0]


def die_writing(file, share):
    """The timer counts CPU time, which follows the bytes sent and not the server's answer."""
    data = version(LARGE)
    trial = file.parent / "timed"
    trial.write(version(1))  # It imports the client, and connects.
    start = time.process_time()
    trial.write(data)
    # No handler runs, and so the client closes and tidies nothing.
    signal.setitimer(signal.ITIMER_PROF, (time.process_time() - start) * share)
    while True:
        file.write(data)


if __name__ == "__main__":
    file = Location.parse(sys.argv[1])
    first = sys.argv[2]
    if first == "cut":
        die_writing(file, float(sys.argv[3]))
    for number in cycle(range(int(first), int(first) + 120)):
        file.write(version(number))
        print(flush=True)
        time.sleep(0.05)

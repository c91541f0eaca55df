"""Replaces one file until it is killed. Usage: writer.py URI SEED

With the seed `cut`, it dies a third of the way through a large write.
"""

import random
import signal
import sys
import time

from spark_bovw.common.storage import Location


def version(number):
    """Its first byte says what all of it must be. One in eight takes S3 several parts."""
    return bytes([number]) * (1000 + number if number % 8 else 12 << 20)


if __name__ == "__main__":
    file, order = Location.parse(sys.argv[1]), random.Random(sys.argv[2])
    if sys.argv[2] == "cut":
        data, start = bytes(64 << 20), time.monotonic()
        (file.parent / "timed").write(data)
        # No handler runs, and so the client closes and tidies nothing.
        signal.setitimer(signal.ITIMER_REAL, (time.monotonic() - start) / 3)
        file.write(data)
        signal.pause()
    while True:
        file.write(version(order.randrange(256)))
        print(flush=True)
        time.sleep(0.05)

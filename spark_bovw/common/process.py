"""What we may do only in a process of our own, such as the command line's but not a notebook's."""

import gc

_YOUNG_OBJECTS = 100_000
_is_own = False


def take_over() -> None:
    """Declare that this process has just started, and runs nothing but one of our commands."""
    global _is_own
    _is_own = True
    # Python's default has the collector walk the libraries' objects many times as they load.
    gc.set_threshold(_YOUNG_OBJECTS)


def is_own() -> bool:
    return _is_own

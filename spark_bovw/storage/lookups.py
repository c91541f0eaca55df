"""Looking up credentials. Their services throttle, so threads share a lookup, and repeat a miss."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic

from spark_bovw.common.types import Result
from spark_bovw.errors import InputError
from spark_bovw.storage.retries import pause_after

TRIES = 3


class SharedCall(Generic[Result]):
    """A function that one thread runs at a time. Threads that call meanwhile get its outcome."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function
        self._lock = threading.Lock()
        self._latest: Future[Result] | None = None

    def __call__(self) -> Result:
        with self._lock:
            outcome = self._latest
            if outcome is None or outcome.done():
                outcome = Future()
                self._latest = outcome
                is_first = True
            else:
                is_first = False
        if is_first:
            try:
                outcome.set_result(self._function())
            except BaseException as error:
                outcome.set_exception(error)
        return outcome.result()


def with_repeats(look_up: Callable[[], Result]) -> Result:
    """Repeat a lookup that raises `InputError` a few times, as its service may only be busy."""
    for failures in range(1, TRIES):
        with suppress(InputError):
            return look_up()
        pause_after(failures)
    return look_up()

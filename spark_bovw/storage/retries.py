"""Waiting for a busy store: exponential back-off with jitter, as S3, GCS and Azure all ask."""

import os
import random
import time
from collections.abc import Callable

from spark_bovw.common.types import Result
from spark_bovw.storage.settings import RETRY_SECONDS

_FIRST_PAUSE = 0.1  # seconds
_LONGEST_PAUSE = 15
_USUAL_SECONDS = 300
_SECONDS_IF_ABSENT = 10
_jitter = random.SystemRandom()  # Workers that share a seed must not share their pauses.


class BusyError(OSError):
    """The server is throttling or failing, or it broke off its answer."""


class AbsentError(BusyError):
    """Nothing answers at the address. That is often a mistake in it, so we give up sooner."""


def pause_after(failures: int) -> None:
    pause = _longest_pause(failures)
    time.sleep(_jitter.uniform(pause / 2, pause))


def with_retries(attempt: Callable[[], Result], seconds: float | None = None) -> Result:
    """Call `attempt` until it raises no `BusyError`, giving up after about `seconds`."""
    start = time.monotonic()
    failures = 0
    has_answered = False
    while True:
        try:
            return attempt()
        except BusyError as error:
            limit = seconds or float(os.environ.get(RETRY_SECONDS, _USUAL_SECONDS))
            has_answered |= not isinstance(error, AbsentError)
            if not has_answered:
                limit = min(limit, _SECONDS_IF_ABSENT)
            spent = time.monotonic() - start
            if spent + _longest_pause(failures) / 2 > limit:
                raise type(error)(f"{error} (tried for {spent:.0f} seconds)") from error
        pause_after(failures)
        failures += 1


def _longest_pause(failures: int) -> float:
    return min(_FIRST_PAUSE * 2.0 ** min(failures, 30), _LONGEST_PAUSE)

"""The keys that sign a request to S3. botocore finds them; without any, a request goes unsigned."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from spark_bovw.errors import InputError
from spark_bovw.storage.lookups import TRIES, SharedCall, with_repeats
from spark_bovw.storage.retries import pause_after

CREDENTIALS = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, or an instance role"

_REST_AFTER_MISSES = (0, 2, 10, 60, 300)  # seconds
_REST_AFTER_SEARCH = 10


class Keys:
    """botocore finds nothing both where there are no credentials and where their service is busy.

    So no miss is final. A public bucket needs none, and for its sake the lookups grow rarer.
    """

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find
        self._credentials: Any = None
        self._misses = 0
        self._next_lookup = 0.0
        self._next_search = 0.0
        self.current = SharedCall(partial(with_repeats, self._current))
        """Returns the keys for one request, or None."""
        self.search = SharedCall(self._search)
        """Looks harder, after an unsigned request was refused. Returns whether there are keys."""

    def _current(self) -> Any:
        with finding_credentials():
            if self._credentials is None and time.monotonic() >= self._next_lookup:
                self._look_up()
            return self._credentials and self._credentials.get_frozen_credentials()

    def _look_up(self) -> None:
        self._credentials = self._find()
        if self._credentials is None:
            rest = _REST_AFTER_MISSES[min(self._misses, len(_REST_AFTER_MISSES) - 1)]
            self._next_lookup = time.monotonic() + rest
            self._misses += 1

    def _search(self) -> bool:
        if time.monotonic() < self._next_search:
            return self._credentials is not None
        for failures in range(1, TRIES + 1):
            pause_after(failures)
            self._next_lookup = 0
            if self.current():
                return True
        self._next_search = time.monotonic() + _REST_AFTER_SEARCH
        return False


@contextmanager
def finding_credentials() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError, RuntimeError) as error:
        raise InputError(f"the credentials are unusable ({error}). Give {CREDENTIALS}") from error

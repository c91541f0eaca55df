import itertools
from types import SimpleNamespace

import pytest

from spark_bovw.storage import retries


@pytest.fixture
def clock(monkeypatch):
    """Time passes only while the code sleeps."""
    pauses = []
    clock = SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses))
    monkeypatch.setattr(retries, "time", clock)
    monkeypatch.delenv(retries.RETRY_SECONDS, raising=False)
    return clock


def failing(errors):
    def attempt():
        if error := next(errors, None):
            raise error("no")
        return "done"

    return attempt


def test_a_refused_connection_does_not_end_the_wait_for_a_busy_store(clock):
    errors = iter([retries.BusyError] * 12 + [retries.AbsentError] * 3)
    assert retries.with_retries(failing(errors)) == "done"
    assert clock.monotonic() > 30


def test_an_address_that_never_answers_is_given_up_soon(clock):
    with pytest.raises(retries.AbsentError):
        retries.with_retries(failing(itertools.repeat(retries.AbsentError)))
    assert clock.monotonic() < 20

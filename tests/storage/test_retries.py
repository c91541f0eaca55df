import itertools

import pytest

from spark_bovw.storage import retries


@pytest.fixture
def clock(monkeypatch):
    now = [0]
    fake = {"monotonic": lambda: now[0], "sleep": lambda seconds: now.insert(0, now[0] + seconds)}
    monkeypatch.setattr(retries, "time", type("Time", (), fake))
    monkeypatch.delenv(retries.RETRY_SECONDS, raising=False)
    return now


def failing(errors):
    def attempt():
        for error in itertools.islice(errors, 1):
            raise error("no")
        return "done"

    return attempt


def test_a_refused_connection_does_not_end_the_wait_for_a_busy_store(clock):
    errors = iter([retries.BusyError] * 12 + [retries.AbsentError] * 3)
    assert retries.with_retries(failing(errors)) == "done"
    assert clock[0] > 30


def test_an_address_that_never_answers_is_given_up_soon(clock):
    with pytest.raises(retries.AbsentError):
        retries.with_retries(failing(itertools.repeat(retries.AbsentError)))
    assert clock[0] < 20

"""Ctrl-C ends a command quietly, wherever it lands."""

import signal
from contextlib import suppress

import duckdb
import pytest

from tests.support.commands import cli


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def test_ctrl_c_inside_duckdb_shows_no_traceback(finished, tmp_path, monkeypatch):
    connect = duckdb.connect

    def interrupted(**options):
        database = connect(**options)
        earlier = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            database.execute("SELECT max(md5(CAST(id AS string))) FROM range(100000000) n(id)")
        finally:
            signal.signal(signal.SIGALRM, earlier)
            database.interrupt()

    monkeypatch.setattr(duckdb, "connect", interrupted)
    cli("select", index=finished, where="width > 1", out=tmp_path / "a.csv", expect=130)


def test_an_error_that_follows_ctrl_c_is_not_shown(finished, tmp_path, monkeypatch):
    def interrupted(**_):
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        raise duckdb.InterruptException("Interrupted!")

    monkeypatch.setattr(duckdb, "connect", interrupted)
    cli("select", index=finished, where="width > 1", out=tmp_path / "a.csv", expect=130)

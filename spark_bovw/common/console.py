"""Messages and progress on standard error: bars on a terminal, plain lines elsewhere."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from spark_bovw.common.uris import redacted

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("spark_bovw")

_SECONDS_BETWEEN_LINES = 15.0


@cache
def _stderr() -> "Console":
    """rich is loaded at the first message, so that --help and workers need not wait for it."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Rich keeps this clear of a live bar.
        _stderr().print(prefix + redacted(record.getMessage()))


def show_messages() -> None:
    log.handlers, log.propagate = [_Handler()], False
    log.setLevel(logging.INFO)


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())


def in_bytes(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("KB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} bytes"


def printable(text: str) -> str:
    """Users' text, quoted if it has spaces at its ends or would steer a terminal."""
    return text if text.isprintable() and text == text.strip() else repr(text)


@contextmanager
def progress(title: str, tasks: Callable[[], tuple[int, int]]) -> Iterator[None]:
    """Show work going on. `tasks` gives the finished and the total tasks, or zeros."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    is_live = _stderr().is_interactive and log.isEnabledFor(logging.INFO)
    columns = (
        TextColumn(title),
        BarColumn(),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
    )
    bars = Progress(*columns, console=_stderr(), transient=True, disable=not is_live)
    bar, started, finished = bars.add_task("", total=None), time.monotonic(), threading.Event()

    def watch() -> None:
        while not finished.wait(0.5 if is_live else _SECONDS_BETWEEN_LINES):
            done, total = tasks()
            state = f"{done} of {total} tasks" if total else "working"
            bars.update(bar, completed=done, total=total or 1, description=state)
            if not is_live:
                log.info("%s: %s, %.0f s", title, state, time.monotonic() - started)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    if is_live:
        bars.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        if is_live:
            bars.stop()

"""Messages, which go through `logging`; and progress, as bars in a terminal or a notebook."""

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


def _redact(record: logging.LogRecord) -> bool:
    """Take credentials out of a message before any handler sees it, also a program's own."""
    record.msg = redacted(record.getMessage())
    record.args = ()
    return True


log.addFilter(_redact)


@cache
def _stderr() -> "Console":
    """rich is loaded at the first message, so that --help and workers need not wait for it."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Rich keeps this clear of a live bar.
        _stderr().print(prefix + record.getMessage())


def show_messages() -> None:
    """Print all messages on standard error, as the command line does."""
    log.handlers = [_Handler()]
    log.propagate = False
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
    display = _display_for(title)
    finished = threading.Event()

    def watch() -> None:
        while not finished.wait(display.seconds_between_updates):
            display.update(*tasks())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
        display.close()


class _ProgressLines:
    """Progress as messages, for a log."""

    seconds_between_updates = 15.0

    def __init__(self, title: str) -> None:
        self.title = title
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def update(self, done: int, total: int) -> None:
        log.info("%s: %s, %.0f s", self.title, _state(done, total), self.seconds)

    def close(self) -> None:
        pass


class _TerminalBar(_ProgressLines):
    seconds_between_updates = 0.5

    def __init__(self, title: str) -> None:
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        super().__init__(title)
        self._bars = Progress(
            TextColumn(title),
            BarColumn(),
            TextColumn("{task.description}"),
            TimeElapsedColumn(),
            console=_stderr(),
            transient=True,
        )
        self._bar = self._bars.add_task("", total=None)
        self._bars.start()

    def update(self, done: int, total: int) -> None:
        state = _state(done, total)
        self._bars.update(self._bar, completed=done, total=total or 1, description=state)

    def close(self) -> None:
        self._bars.stop()


class _NotebookBar(_ProgressLines):
    """An output of the cell that is replaced as the work goes on. It needs no widgets."""

    seconds_between_updates = 0.5

    def __init__(self, title: str) -> None:
        from IPython.display import display

        super().__init__(title)
        self._output = display(self._bar(0, 0), raw=True, display_id=True)

    def update(self, done: int, total: int) -> None:
        self._output.update(self._bar(done, total), raw=True)

    def close(self) -> None:
        text = f"{self.title}: {self.seconds:.1f} s"
        self._output.update({"text/plain": text}, raw=True)

    def _bar(self, done: int, total: int) -> Mapping[str, str]:
        from html import escape

        text = f"{self.title}: {_state(done, total)}, {self.seconds:.0f} s"
        # With no value, a browser draws a bar that only shows activity.
        extent = f' value="{done}" max="{total}"' if total else ""
        return {"text/plain": text, "text/html": f"<progress{extent}></progress> {escape(text)}"}


def _display_for(title: str) -> _ProgressLines:
    is_command = any(isinstance(handler, _Handler) for handler in log.handlers)
    if _stderr().is_jupyter and not is_command:
        return _NotebookBar(title)
    if _stderr().is_interactive and log.isEnabledFor(logging.INFO):
        return _TerminalBar(title)
    return _ProgressLines(title)


def _state(done: int, total: int) -> str:
    return f"{done} of {total} tasks" if total else "working"

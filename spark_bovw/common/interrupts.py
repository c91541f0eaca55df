"""Ctrl-C ends a job as `KeyboardInterrupt`, whatever a library has made of it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise `KeyboardInterrupt` in the place of any error that follows Ctrl-C.

    DuckDB and Arrow replace it with errors of their own, and tidying up may then fail too.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    was_pressed = False

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        nonlocal was_pressed
        was_pressed = True
        signal.default_int_handler(number, frame)

    signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        yield
    except Exception:
        if was_pressed:
            raise KeyboardInterrupt from None
        raise
    finally:
        if signal.getsignal(signal.SIGINT) is on_ctrl_c:  # Spark sets its own as it starts.
            signal.signal(signal.SIGINT, signal.default_int_handler)

"""Long jobs, one at a time, each in a process of its own, so that the page stays quick."""

import logging
import tempfile
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from loky import ProcessPoolExecutor

from spark_bovw.common.console import log
from spark_bovw.common.types import Result
from spark_bovw.common.uris import redacted
from spark_bovw.errors import InputError

_IDLE_SECONDS = 2  # A worker whose server was killed then ends by itself.


@dataclass(frozen=True, kw_only=True)
class JobState:
    title: str
    is_running: bool
    message: str
    """The job's latest message, or why it failed."""
    has_failed: bool = False


class Background:
    def __init__(self) -> None:
        self._state: JobState | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="spark-bovw-")
        self._messages = Path(self._folder.name, "messages")
        self._thread = ThreadPoolExecutor(1)
        self._process: ProcessPoolExecutor | None = None

    @property
    def state(self) -> JobState | None:
        state = self._state
        if state is None or not state.is_running:
            return state
        lines = self._messages.read_text("utf-8", errors="replace").splitlines()
        return replace(state, message=lines[-1] if lines else "")

    def start(self, title: str, job: Callable[[], None]) -> Future[None]:
        """`job` runs in a thread. It passes its heavy steps to `apart`."""
        if self._state and self._state.is_running:
            raise InputError(f"another job is running ({self._state.title}); wait until it ends")
        self._messages.write_bytes(b"")
        self._state = JobState(title=title, is_running=True, message="")
        return self._thread.submit(self._run, title, job)

    def apart(self, step: Callable[[], Result]) -> Result:
        self._process = ProcessPoolExecutor(1, timeout=_IDLE_SECONDS)
        with self._process as process:
            result: Result = process.submit(_with_messages, step, self._messages).result()
        return result

    def close(self) -> None:
        if self._process:
            self._process.shutdown(kill_workers=True)
        self._thread.shutdown()
        self._folder.cleanup()

    def _run(self, title: str, job: Callable[[], None]) -> None:
        try:
            job()
        except Exception as error:  # The page must hear of any failure.
            message = redacted(str(error))
            log.warning("%s failed: %s", title, message)
            self._state = JobState(title=title, is_running=False, message=message, has_failed=True)
        else:
            self._state = JobState(title=title, is_running=False, message="")


def _with_messages(step: Callable[[], Result], file: Path) -> Result:
    log.handlers = [logging.FileHandler(file, encoding="utf-8")]
    log.propagate = False
    log.setLevel(logging.INFO)
    return step()

"""The embedded engine's worker processes, which are forked where that is safe.

A forked worker has the driver's libraries already, while a new interpreter takes over a second to
load them. But a fork copies no threads, and so breaks any library that has begun to use some. We
therefore fork only a process of our own, as its engine is made, which is before any work.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager

import loky

from spark_bovw.common import process
from spark_bovw.storage import connect

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_IDLE_SECONDS = 300  # Workers outlast a job, so that a program's next one need not start them.
_MOST_FORKS = 16  # More would delay a command that has nothing to do.

# loky replaces a worker that has grown, as one does when it loads a large model. No task is lost.
warnings.filterwarnings("ignore", "A worker (stopped|was restarted) while some jobs", UserWarning)


class Workers:
    def __init__(self, count: int) -> None:
        self._count = count
        self._forked: ProcessPoolExecutor | None = None
        if 1 < count <= _MOST_FORKS and _may_fork():
            self._forked = _fork(count)

    def executor(self) -> Executor:
        return self._forked or self._spawned()

    def kill(self) -> None:
        """End the workers and their tasks. Any later tasks get new interpreters."""
        if self._forked is None:
            self._spawned().shutdown(kill_workers=True)
            return
        for child in multiprocessing.active_children():
            child.kill()
        self._forked.shutdown(cancel_futures=True)
        self._forked = None

    def _spawned(self) -> loky.ProcessPoolExecutor:
        return loky.get_reusable_executor(
            self._count, timeout=_IDLE_SECONDS, initializer=_follow_driver, env=ONE_THREAD
        )


@contextmanager
def deaf_to_interrupts() -> Iterator[None]:
    """Workers that start in this block leave Ctrl-C to the driver, even as they start."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


def _may_fork() -> bool:
    """On other systems than Linux, the system's own libraries do not survive a fork."""
    return sys.platform == "linux" and process.is_own() and threading.active_count() == 1


def _fork(count: int) -> ProcessPoolExecutor:
    gc.freeze()  # Else a worker's collector would write to every page, and so copy it.
    workers = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start_forked)
    with deaf_to_interrupts(), warnings.catch_warnings():
        # Python sees idle threads that OpenBLAS and Arrow start as they load. Both handle a fork.
        warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
        workers.submit(int)  # The first task forks them all.
    return workers


def _start_forked() -> None:
    connect.cache_clear()  # The driver's open connections are not ours to use.
    _follow_driver()


def _follow_driver() -> None:
    """End this worker when its driver is killed."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    driver = multiprocessing.parent_process()
    threading.Thread(
        target=watch, args=[driver.pid if driver else os.getppid()], daemon=True
    ).start()

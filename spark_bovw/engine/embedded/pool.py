"""Running the embedded engine's tasks, and running them again if a worker dies."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from functools import lru_cache, partial
from typing import Any

from threadpoolctl import ThreadpoolController

from spark_bovw.common import machine
from spark_bovw.common.console import log
from spark_bovw.common.types import Element, Result
from spark_bovw.engine import tasks
from spark_bovw.engine.embedded.workers import ONE_THREAD, Workers, deaf_to_interrupts
from spark_bovw.errors import SetupError, StartAgainError, StorageError

_WORKER_MEMORY = 1 << 30
_ATTEMPTS = 4  # as on Spark
_SECONDS_TO_JUDGE = 60  # How long tasks run before the remaining time is estimated.
# A task in the driver changes the thread limits of the whole process.
_IN_DRIVER = threading.RLock()


class WorkerPool:
    def __init__(self, on_estimate: Callable[[float], object]) -> None:
        """`on_estimate` is called with the core-seconds that the running tasks still need."""
        # A worker of another pool, as in a parallel grid search, has only its own core.
        cores = 1 if multiprocessing.parent_process() else machine.cores()
        self.size = max(1, min(cores, machine.memory() // _WORKER_MEMORY - 1))
        self.progress = (0, 0)
        self._on_estimate = on_estimate
        self._workers = Workers(self.size)

    def run(
        self, task: Callable[[Element], Result], inputs: Sequence[Element], scratch: tasks.Scratch
    ) -> list[Result]:
        """Run the task on each input, and return the results in the same order."""
        results: dict[int, Result] = {}
        failures = 0
        started = time.monotonic()
        is_here = len(inputs) == 1 or self.size == 1  # Workers would only delay it.
        self.progress = 0, len(inputs)
        try:
            while pending := {n: each for n, each in enumerate(inputs) if n not in results}:
                if is_here:
                    finished = _run_here(task, pending)
                else:
                    finished = self._run_in_workers(scratch.store(task), pending)
                try:
                    for number, result in finished:
                        results[number] = result
                        failures = 0
                        self._record_progress(len(results), len(inputs), started)
                except (BrokenExecutor, StorageError) as error:
                    failures += 1
                    _check_retry(error, failures)
                finally:
                    finished.close()
        finally:
            self.progress = 0, 0
        return [results[number] for number in range(len(inputs))]

    def _record_progress(self, done: int, total: int, started: float) -> None:
        self.progress = (done, total)
        spent = time.monotonic() - started
        if spent > _SECONDS_TO_JUDGE and done >= self.size:
            self._on_estimate(self.size * spent * (total - done) / done)

    def _run_in_workers(
        self, task: tasks.Stored, inputs: Mapping[int, object]
    ) -> Generator[tuple[int, Any]]:
        workers = self._workers.executor()
        work = partial(_work, task, dict(os.environ) | ONE_THREAD, sys.path)
        futures: dict[Future[Any], int] = {}
        try:
            with deaf_to_interrupts():
                futures = {workers.submit(work, each): number for number, each in inputs.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BaseException as error:
            # No worker may write after the job has ended, and a broken pool takes no more tasks.
            if isinstance(error, BrokenExecutor) or not all(each.done() for each in futures):
                self._workers.kill()
            raise


def _check_retry(error: Exception, failures: int) -> None:
    """Raise the error unless the unfinished tasks are worth another try."""
    is_dead = isinstance(error, BrokenExecutor)
    if is_dead and failures == _ATTEMPTS:
        raise SetupError(
            f"a worker process died {failures} times in a row, perhaps for lack of memory. Lower "
            "ingest.max_pixels, or use fewer workers by setting LOKY_MAX_CPU_COUNT"
        ) from error
    if isinstance(error, StartAgainError) or failures == _ATTEMPTS:
        raise error
    log.warning("trying the unfinished tasks again: %s", "a worker died" if is_dead else error)


def _run_here(
    task: Callable[[Element], Result], inputs: Mapping[int, Element]
) -> Generator[tuple[int, Result]]:
    for number, each in inputs.items():
        # On one thread, sums are added in the same order as in a worker.
        with _IN_DRIVER, _libraries(len(sys.modules)).limit(limits=1):
            result = task(each)
        yield number, result


@lru_cache(1)
def _libraries(_module_count: int) -> ThreadpoolController:
    """Find the libraries that have thread pools. That is slow, so it is cached until an import."""
    return ThreadpoolController()


def _work(
    task: tasks.Stored, variables: Mapping[str, str], module_path: Sequence[str], given: object
) -> object:
    """Run a task in a worker, with the driver's current environment variables and `sys.path`."""
    sys.path[:] = module_path
    tasks.set_variables(variables, os.environ.keys() - variables.keys())
    tasks.limit_threads(1)
    result = tasks.loaded_once(task)(given)
    tasks.freeze_libraries()
    return result

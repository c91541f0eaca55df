"""Running the embedded engine's tasks. Each reads one Arrow file, and writes one Parquet file."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future, as_completed
from functools import lru_cache, partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from threadpoolctl import ThreadpoolController

from spark_bovw.common import machine
from spark_bovw.common.console import log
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
        self,
        function: tasks.OnBatches,
        schema: pa.Schema,
        inputs: Sequence[str],
        scratch: tasks.Scratch,
    ) -> list[str]:
        """Run a task for each input file, and return the files that they wrote."""
        pending = list(inputs)
        failures = 0
        started = time.monotonic()
        is_here = len(inputs) == 1 or self.size == 1  # Starting workers would only delay it.
        self.progress = 0, len(inputs)
        try:
            while pending:
                if is_here:
                    finished = _run_here(function, schema, [*pending])
                else:
                    finished = self._run_in_workers(scratch.store(function), schema, [*pending])
                try:
                    for file in finished:
                        pending.remove(file)
                        Path(file).unlink()
                        failures = 0
                        self._record_progress(len(inputs) - len(pending), len(inputs), started)
                except (BrokenExecutor, StorageError) as error:
                    failures += 1
                    _check_retry(error, failures)
                finally:
                    finished.close()
        finally:
            self.progress = 0, 0
        return list(map(_output_of, inputs))

    def _record_progress(self, done: int, total: int, started: float) -> None:
        self.progress = (done, total)
        spent = time.monotonic() - started
        if spent > _SECONDS_TO_JUDGE and done >= self.size:
            self._on_estimate(self.size * spent * (total - done) / done)

    def _run_in_workers(
        self, function: tasks.Stored, schema: pa.Schema, files: Sequence[str]
    ) -> Generator[str]:
        workers = self._workers.executor()
        task = partial(_work, function, schema, dict(os.environ) | ONE_THREAD, sys.path)
        futures: dict[Future[None], str] = {}
        try:
            with deaf_to_interrupts():
                futures = {workers.submit(task, file): file for file in files}
            for future in as_completed(futures):
                future.result()
                yield futures[future]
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


def _output_of(file: str) -> str:
    return f"{file}.parquet"


def _run_here(function: tasks.OnBatches, schema: pa.Schema, files: Sequence[str]) -> Generator[str]:
    for file in files:
        # On one thread, sums are added in the same order as in a worker.
        with _IN_DRIVER, _libraries(len(sys.modules)).limit(limits=1):
            _run_task(function, schema, file)
        yield file


@lru_cache(1)
def _libraries(_module_count: int) -> ThreadpoolController:
    """Find the libraries that have thread pools. That is slow, so it is cached until an import."""
    return ThreadpoolController()


def _work(
    function: tasks.Stored,
    schema: pa.Schema,
    variables: Mapping[str, str],
    module_path: Sequence[str],
    file: str,
) -> None:
    """Run a task in a worker, with the driver's current environment variables and `sys.path`."""
    sys.path[:] = module_path
    tasks.set_variables(variables, os.environ.keys() - variables.keys())
    tasks.limit_threads(1)
    _run_task(tasks.loaded_once(function), schema, file)
    tasks.freeze_libraries()


def _run_task(function: tasks.OnBatches, schema: pa.Schema, file: str) -> None:
    with (
        pa.OSFile(file) as source,
        pq.ParquetWriter(
            _output_of(file), schema, use_dictionary=False, write_statistics=False
        ) as writer,
    ):
        for batch in tasks.on_batches(function, schema, pa.ipc.open_stream(source)):
            writer.write_batch(batch)

"""What runs in a Python worker around each of our functions."""

import gc
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TypeVar

import cv2
import pyarrow as pa
from pyspark import Broadcast, TaskContext
from threadpoolctl import threadpool_limits

from spark_bovw.cluster.failures import marked_failures

Item = TypeVar("Item")
Result = TypeVar("Result")
OnTables = Callable[[Iterator[pa.Table]], Iterable[pa.Table]]

_BATCH_ROWS = 10_000


def run(
    shared: "Broadcast[Callable[[Iterator[Item]], Iterable[Result]]]", items: Iterable[Item]
) -> Iterator[Result]:
    task = TaskContext.get()
    function = shared.value
    _limit_threads(max(1, int(task.cpus())) if task else 1)
    with marked_failures():
        yield from function(iter(items))
    _freeze_libraries()


def on_batches(
    function: OnTables, schema: pa.Schema, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Spark binds columns by position and casts nothing, so both are done here."""
    for table in function(pa.Table.from_batches([batch]) for batch in batches):
        yield from table.select(schema.names).cast(schema).to_batches(_BATCH_ROWS)


@cache
def _limit_threads(cpus: int) -> None:
    threadpool_limits(cpus)
    cv2.setNumThreads(cpus)


def _freeze_libraries() -> None:
    """Spark collects garbage after each task, which would walk all that numba has imported."""
    if len(gc.get_objects()) > 20_000:
        gc.collect()
        gc.freeze()

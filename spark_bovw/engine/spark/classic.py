"""Spark with a SparkContext. Functions are broadcast, and a learner's rounds run on RDDs."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import RDD, Broadcast, SparkContext, StorageLevel
from pyspark.sql import SparkSession

from spark_bovw.common.types import Element, Result
from spark_bovw.engine.choice import is_submitted
from spark_bovw.engine.partitions import FAN_IN, summed
from spark_bovw.engine.spark.session import (
    cache_rows,
    expected_cores,
    running_context,
    shipped_file,
    start_context,
    start_workers,
)
from spark_bovw.engine.spark.sql import Sent, SparkSqlEngine
from spark_bovw.engine.spark.worker import Task, run_task
from spark_bovw.engine.table import Table
from spark_bovw.learning.partitions import Partitions, Sums, add

Partition = TypeVar("Partition")


class ClassicEngine(SparkSqlEngine):
    name = "spark"

    def __init__(self, master: str | None = None) -> None:
        super().__init__()
        self._master = master
        self._title: str | None = None
        self._owns_context = running_context() is None
        if is_submitted() or running_context():
            assert self.context  # Start now: Spark's properties may hold the storage credentials.

    @cached_property
    def context(self) -> SparkContext:
        context = start_context(self._master)
        if self._title:
            context.setJobDescription(self._title)
        return context

    @cached_property
    def session(self) -> SparkSession:
        """A separate session for our queries, so that our properties do not affect the user's."""
        context = self.context
        if self._owns_context:
            start_workers(context)  # Spark SQL takes seconds to start, and so do they.
        return SparkSession.builder.getOrCreate().newSession()

    @property
    def description(self) -> str:
        return f"spark, with the master {self._master or self.context.master}"

    @property
    def cores(self) -> int:
        return expected_cores(self.context.getConf().get, self.present_cores())

    def present_cores(self) -> int:
        return self.context.defaultParallelism

    @contextmanager
    def titled(self, title: str) -> Iterator[None]:
        outer_title = self._title
        context = running_context()
        earlier = context.getLocalProperty("spark.job.description") if context else outer_title
        self._title = title
        _describe_jobs(title)
        try:
            yield
        finally:
            self._title = outer_title
            _describe_jobs(earlier)  # The context may be the user's, whose later jobs are not ours.

    def sent(self, function: Task[Any, Any]) -> Sent:
        shared = self.context.broadcast(function)
        self.on_release(shared.destroy)
        return partial(_run_broadcast, shared)

    def create_cached(self, name: str, table: Table, *, may_be_long: bool) -> None:
        frame = self._frame_to_cache(table, may_be_long=may_be_long)
        # Renaming gives the columns new identities. With those of the tables that they came from,
        # Spark's optimiser can fail on a join with such a table.
        cached = cache_rows(frame.toDF(*frame.columns))
        self.on_release(cached.release)
        self._create_view(name, cached.frame)

    def map(self, function: Callable[[Element], Result], items: Sequence[Element]) -> list[Result]:
        spread = self.context.parallelize(items, self.task_count(len(items)))
        with self.scope():
            return spread.mapPartitions(self.sent(partial(map, function))).collect()

    def read_once(
        self, table: Table, key: str, load: Callable[[pa.Table], Iterable[Result]]
    ) -> Partitions[Result]:
        """Keep the partitions on the executors' disks, where the OS caches what fits in memory."""
        loaded = self.frame(table).rdd.mapPartitions(self.sent(partial(_loaded, key, load)))
        self.on_release(loaded.unpersist)
        return _OnExecutors(self, loaded.persist(StorageLevel.DISK_ONLY))

    def task_progress(self) -> tuple[int, int]:
        tracker = self.context.statusTracker()
        stages = map(tracker.getStageInfo, tracker.getActiveStageIds())
        active = [info for info in stages if info]
        return sum(info.numCompletedTasks for info in active), sum(info.numTasks for info in active)

    def shipped_file(self, name: str) -> str:
        return shipped_file(name)


@dataclass(frozen=True)
class _OnExecutors(Generic[Partition]):
    engine: ClassicEngine
    items: "RDD[Partition]"

    def collect(self, function: Callable[[Partition], Result]) -> list[Result]:
        with self.engine.scope():
            task = partial(map, function)
            return self.items.mapPartitions(self.engine.sent(task)).collect()

    def total(self, function: Callable[[Partition], Sums]) -> Sums:
        with self.engine.scope():
            task = partial(_summed, function)
            depth = max(1, math.ceil(math.log(self.items.getNumPartitions(), FAN_IN)))
            sums: Sums = self.items.mapPartitions(self.engine.sent(task)).treeReduce(add, depth)
            return sums


def _describe_jobs(title: str | None) -> None:
    if context := running_context():
        context.setJobDescription(title)  # type: ignore[arg-type]


def _run_broadcast(
    shared: "Broadcast[Task[Element, Result]]", items: Iterable[Element]
) -> Iterator[Result]:
    return run_task(shared.value, items)


def _summed(function: Callable[[Element], Sums], items: Iterator[Element]) -> list[Sums]:
    return [summed(function, items)]


def _loaded(
    key: str, load: Callable[[pa.Table], Iterable[Result]], rows: Iterator[Any]
) -> Iterator[Result]:
    for _, some in groupby(rows, itemgetter(key)):
        yield from load(pa.Table.from_pylist([row.asDict() for row in some]))

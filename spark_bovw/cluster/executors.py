"""Running plain functions on the executors, over lists and over DataFrames.

A function is broadcast once, with all that it holds, such as codebooks or a model. Tasks read and
write images and encodings themselves, so only narrow rows cross the JVM.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkContext, StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from spark_bovw.cluster import tasks
from spark_bovw.cluster.failures import explain_failure
from spark_bovw.cluster.internals import running_context
from spark_bovw.cluster.session import (
    BATCH_ROWS,
    SHORT_ROWS,
    expected_cores,
    is_submitted,
    own_session,
    plan_for,
    start_context,
)
from spark_bovw.common.console import progress

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS_PER_CORE = 8  # enough to even out the cores, and few enough to cost nothing
_MOST_ITEMS_PER_TASK = 64
_WIDE_BATCH_ROWS = 256
# Spark asks for pandas before it passes Arrow batches, but no row of ours goes through it.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
_TYPES = {
    pa.string(): "string",
    pa.binary(): "binary",
    pa.bool_(): "boolean",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
}


class Cluster:
    """Spark starts when it is first needed, so a job with nothing to do need not wait for it."""

    def __init__(self, master: str | None = None, partitions: int | None = None) -> None:
        self._master, self._partitions = master, partitions
        self._context: SparkContext | None = None
        self._session: SparkSession | None = None
        self._rows, self._held = 0, ExitStack()
        self.uses_mllib = False

    @property
    def context(self) -> SparkContext:
        if self._context is None:
            self._context = start_context(self._master, for_mllib=self.uses_mllib)
        return self._context

    @property
    def session(self) -> SparkSession:
        if self._session is None:
            assert self.context
            self._session = own_session()
            plan_for(self._session, self._rows)
        return self._session

    @property
    def is_optional(self) -> bool:
        """Whether nobody has asked for Spark, or started it."""
        return not (self._master or is_submitted() or running_context())

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Release what is cached or broadcast inside, and explain a failure."""
        outer = self._held
        try:
            with ExitStack() as self._held:
                yield
        except (Py4JJavaError, PySparkException) as error:
            raise explain_failure(error) from error
        finally:
            self._held = outer

    @contextmanager
    def stage(self, title: str) -> Iterator[None]:
        """A scope whose Spark jobs are named, and whose progress is shown."""
        self.context.setJobDescription(title)  # Spark is now up, which even a column needs.
        with self.scope(), progress(title, self._task_counts):
            yield

    def expect(self, rows: int) -> None:
        """Plan later queries for a table of this length."""
        if rows > self._rows:
            self._rows = rows
            if self._session:
                plan_for(self._session, rows)

    def expect_wide_rows(self) -> None:
        """Until the scope ends. Spark counts a batch in rows, whatever their size."""
        self.on_release(
            partial(self.session.conf.set, BATCH_ROWS, str(self.session.conf.get(BATCH_ROWS)))
        )
        self.session.conf.set(BATCH_ROWS, str(_WIDE_BATCH_ROWS))

    def task_count(self, items: int, per_core: int = TASKS_PER_CORE) -> int:
        """For so many pieces of work, each about as large as a chunk of images."""
        usual = max(per_core * expected_cores(self.context), items // _MOST_ITEMS_PER_TASK)
        return max(1, min(items, self._partitions or usual))

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """For a bounded number of items and results."""
        spread = self.context.parallelize(items, self.task_count(len(items)))
        return self.applied(partial(map, function), spread).collect()

    def applied(
        self, function: Callable[[Iterator[Item]], Iterable[Result]], items: "RDD[Item]"
    ) -> "RDD[Result]":
        return items.mapPartitions(self._shared(function))

    def produce(
        self,
        function: Callable[[Item], Iterable[pa.Table]],
        items: Sequence[Item],
        schema: pa.Schema,
        tasks: int | None = None,
    ) -> DataFrame:
        """The rows that a function gives for each item."""
        numbers = self.session.range(len(items), numPartitions=tasks or self.task_count(len(items)))
        return self.apply(partial(_produce, function, items), numbers, schema)

    def frame(self, table: pa.Table) -> DataFrame:
        return self.produce(iter, [[table]], table.schema)

    def apply(self, function: tasks.OnTables, frame: DataFrame, schema: pa.Schema) -> DataFrame:
        """The function takes each partition as a run of tables, and gives the schema's columns."""
        shared = self._shared(partial(tasks.on_batches, function, schema))
        columns = ", ".join(f"`{field.name}` {sql_type(field.type)}" for field in schema)
        return frame.mapInArrow(lambda batches: shared(batches), columns)

    def keep(self, frame: DataFrame, *, is_expected: bool = True) -> DataFrame:
        """Cache it until the scope ends. `is_expected` if `expect` has been told of its length."""
        if is_expected and self._rows <= SHORT_ROWS:
            frame = frame.repartition(1)  # Its later joins, sums and windows then shuffle nothing.
        self.on_release(frame.unpersist)
        return frame.persist(StorageLevel.MEMORY_AND_DISK)

    def settle(self, frame: DataFrame) -> DataFrame:
        """`keep`, for the result of a long query. Each step after it would plan all that again.

        So a short table forgets how it was made. If its executor is lost, the stage starts again.
        """
        if self._rows > SHORT_ROWS:
            return self.keep(frame)
        return frame.repartition(1).localCheckpoint(eager=False)

    def on_release(self, action: Callable[[], object]) -> None:
        self._held.callback(action)

    def _shared(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        shared = self.context.broadcast(function)
        self.on_release(shared.destroy)
        return partial(tasks.run, shared)

    def _task_counts(self) -> tuple[int, int]:
        tracker = self.context.statusTracker()
        active = [info for n in tracker.getActiveStageIds() if (info := tracker.getStageInfo(n))]
        return sum(info.numCompletedTasks for info in active), sum(info.numTasks for info in active)


def sql_type(kind: pa.DataType) -> str:
    return f"array<{sql_type(kind.value_type)}>" if pa.types.is_list(kind) else _TYPES[kind]


def _produce(
    function: Callable[[Item], Iterable[pa.Table]],
    items: Sequence[Item],
    numbers: Iterator[pa.Table],
) -> Iterator[pa.Table]:
    for number in (number for table in numbers for number in table["id"].to_pylist()):
        yield from function(items[number])

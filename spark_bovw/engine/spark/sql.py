"""What both Spark engines share. A table is a temporary view, and `apply` is `mapInArrow`."""

import json
import re
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import StorageLevel, TaskContext, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import udf

from spark_bovw import errors
from spark_bovw.common.types import Element, Json, Result
from spark_bovw.engine import probe as probing
from spark_bovw.engine import tasks
from spark_bovw.engine.base import Engine
from spark_bovw.engine.table import Table

Task = Callable[[Iterator[Element]], Iterable[Result]]
Sent = Callable[[Iterable[Any]], Iterator[Any]]

BATCH_PROPERTY = "spark.sql.execution.arrow.maxRecordsPerBatch"
_PROPERTIES = {
    # Spark cannot know how long a table from Python is, or that one row may be minutes of work.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.execution.topKSortFallbackThreshold": "100000",
    BATCH_PROPERTY: str(tasks.BATCH_ROWS),
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    # On long chains of joins and windows, these take longer than small queries do.
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.maxPlanStringLength": "4096",
    # Queries then share their Python workers with RDDs, rather than starting a second set.
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",
}
_SHORT_ROWS = 20_000  # Up to here, generating code and shuffling take longer than a query does.
_ROWS_PER_PARTITION = 100_000

# Spark asks for pandas before it passes Arrow batches, but no row of ours goes through it.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)

_CARRIED = errors.DamagedFileError, errors.InputError, errors.SetupError, errors.StartAgainError
_EXPLAINED = *_CARRIED, errors.StorageError, PermissionError, FileNotFoundError
_MARK = "spark-bovw failure "
_FAILURE = re.compile(rf"{_MARK}(\[\d+, \".*\"\])")
_LOST_CHECKPOINT = re.compile(r"Checkpoint block \S+ not found")
_BAD_ENVIRONMENT = re.compile(r"(No module named|Python in worker has diff|Cannot run program).*")


class SparkSqlEngine(Engine):
    list_type = "array<{}>"

    def __init__(self) -> None:
        super().__init__()
        self._rows, self._is_configured = 0, False

    @property
    @abstractmethod
    def session(self) -> SparkSession: ...

    @abstractmethod
    def sent(self, function: Task[Any, Any]) -> Sent:
        """Send a function to each worker once, and return a small function that calls it."""

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except (Py4JJavaError, PySparkException) as error:
            raise explain_failure(error) from error

    def numbers(self, count: int, tasks: int) -> Table:
        return Table(self, f"SELECT id FROM range(0, {count}, 1, {tasks})", ("id",))

    def apply(
        self, function: tasks.OnBatches, table: Table, schema: pa.Schema, *, are_wide: bool
    ) -> Table:
        frame = self.frame(table)
        if are_wide:  # Spark counts a batch in rows, whatever their size.
            self.on_release(partial(self._set, {BATCH_PROPERTY: str(tasks.BATCH_ROWS)}))
            self._set({BATCH_PROPERTY: str(tasks.WIDE_BATCH_ROWS)})
        task = self.sent(partial(tasks.on_batches, function, schema))
        columns = ", ".join(f"`{field.name}` {self.sql_type(field.type)}" for field in schema)
        return self._view(frame.mapInArrow(lambda batches: task(batches), columns), schema.names)

    def cache(self, table: Table, *, may_be_long: bool) -> Table:
        frame = self.frame(table)
        if self._is_short and not may_be_long:
            frame = frame.repartition(1)  # Its later joins, sums and windows then shuffle nothing.
        self.on_release(frame.unpersist)
        return self._view(frame.persist(StorageLevel.MEMORY_AND_DISK), table.columns)

    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        return self._sql(query).collect()

    def frame(self, table: Table) -> DataFrame:
        frame = self._sql(table.query)
        if plan := table.partitioning:
            share_out = frame.repartitionByRange if plan.in_ranges else frame.repartition
            frame = share_out(plan.tasks, *plan.keys)
            frame = frame.sortWithinPartitions(*plan.keys, *plan.then_by)
        return frame

    def expect(self, rows: int) -> None:
        if rows > self._rows:
            self._rows = rows
            if self._is_configured:
                self._plan()

    def survey(self, probe: Callable[[int], Json]) -> list[Json]:
        """Run `probe` in a UDF pickled by value, so that it works where our package is missing."""
        cloudpickle.register_pickle_by_value(probing)  # type: ignore[no-untyped-call]
        probed, found = udf(lambda n: json.dumps(probe(n)), useArrow=False), list[Json]()
        for _ in range(2):  # More executors may have joined by the second time.
            count = 2 * self.present_cores()
            rows = self.session.range(count, numPartitions=count).select(probed("id")).collect()
            found += (json.loads(row[0]) for row in rows)
        return found

    @abstractmethod
    def present_cores(self) -> int:
        """The number of cores on the executors that have joined so far."""

    @property
    def _is_short(self) -> bool:
        return self._rows <= _SHORT_ROWS

    def _view(self, frame: DataFrame, columns: Iterable[str]) -> Table:
        return self._named(columns, frame.createTempView)

    def _set(self, properties: Mapping[str, str]) -> None:
        for name, value in properties.items():
            self.session.conf.set(name, value)

    def _sql(self, query: str) -> DataFrame:
        """Plan a query. The first call starts Spark, so a job with nothing to do never waits."""
        if not self._is_configured:
            self._is_configured = True
            self._set(_PROPERTIES)
            self._plan()
        return self.session.sql(query)

    def _plan(self) -> None:
        """Set how later queries are run, by the length of the longest table."""
        rows, is_long = self._rows, not self._is_short
        partitions = max(1 + rows // _ROWS_PER_PARTITION, min(self.cores, -(-rows // _SHORT_ROWS)))
        self._set({"spark.sql.shuffle.partitions": str(partitions)})
        self._set({"spark.sql.codegen.wholeStage": str(is_long).lower()})
        self._set({"spark.sql.codegen.factoryMode": "FALLBACK" if is_long else "NO_CODEGEN"})


def run_task(function: Task[Element, Result], items: Iterable[Element]) -> Iterator[Result]:
    """Run a task's function in a Python worker, with its threads limited and failures marked."""
    task = TaskContext.get()
    tasks.limit_threads(max(1, int(task.cpus())) if task else 1)
    with marked_failures():
        yield from function(iter(items))
    tasks.freeze_libraries()


@contextmanager
def marked_failures() -> Iterator[None]:
    """In a task, encode our errors in a message that `explain_failure` decodes on the driver.

    Spark retries a failed task first, and then ends the whole job.
    """
    try:
        yield
    except _EXPLAINED as error:
        kind = next(n for n, each in enumerate(_EXPLAINED) if isinstance(error, each))
        raise RuntimeError(_MARK + json.dumps([kind, str(error)])) from error


def explain_failure(error: Exception) -> Exception:
    """A failed job's cause in one line, where it is one that users can mend."""
    if failure := _FAILURE.search(str(error)):
        kind, message = json.loads(failure[1])
        explained: Exception = _EXPLAINED[kind](message)
        return explained
    if _LOST_CHECKPOINT.search(str(error)):
        return errors.StartAgainError("an executor was lost, with a table that it held")
    if cause := _BAD_ENVIRONMENT.search(str(error)):
        return errors.SetupError(
            f"the executors lack the driver's Python environment ({cause[0]}): ship it with "
            "--archives, set spark.pyspark.python, and try it with spark-bovw check"
        )
    return error

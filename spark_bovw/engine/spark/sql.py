"""What both Spark engines share. A table is a temporary view, and `apply` is `mapInArrow`."""

import json
import math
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
from pyspark.sql.pandas.types import from_arrow_schema

from spark_bovw import errors
from spark_bovw.common.types import Element, Result
from spark_bovw.engine import probe as probing
from spark_bovw.engine import tasks
from spark_bovw.engine.base import Engine, views_in
from spark_bovw.engine.probe import Report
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
        self._longest_table = 0
        self._is_configured = False
        self._plan_sizes: dict[str, int] = {}
        """The `_plan_size` of each view, except the pinned ones, which have no plan."""

    @property
    @abstractmethod
    def session(self) -> SparkSession: ...

    @property
    @abstractmethod
    def largest_plan(self) -> float:
        """The `_plan_size` past which it costs less to pin a table than to cache it."""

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

    def create_applied(
        self,
        name: str,
        table: Table,
        function: tasks.OnBatches,
        schema: pa.Schema,
        *,
        are_wide: bool,
    ) -> None:
        frame = self.frame(table)
        if are_wide:  # Spark counts a batch in rows, whatever their size.
            self.on_release(partial(self._set, {BATCH_PROPERTY: str(tasks.BATCH_ROWS)}))
            self._set({BATCH_PROPERTY: str(tasks.WIDE_BATCH_ROWS)})
        task = self.sent(partial(tasks.on_batches, function, schema))
        columns = from_arrow_schema(schema)
        self._create_view(name, frame.mapInArrow(lambda batches: task(batches), columns))
        self._plan_sizes[name] = self._plan_size(table)

    def create_cached(self, name: str, table: Table, *, may_be_long: bool) -> None:
        """Spark plans a cached table's whole history for each query, so a long history is cut."""
        plan_size = self._plan_size(table)
        if plan_size > self.largest_plan and not may_be_long:
            self.create_pinned(name, table)
            return
        frame = self.frame(table)
        if self._is_short and not may_be_long:
            frame = frame.repartition(1)  # Its later joins, sums and windows then shuffle nothing.
        self.on_release(frame.unpersist)
        self._create_view(name, frame.persist(StorageLevel.MEMORY_AND_DISK))
        self._plan_sizes[name] = plan_size

    def fetch(self, query: str) -> Sequence[Sequence[Any]]:
        return self._sql(query).collect()

    def frame(self, table: Table) -> DataFrame:
        self.create_views(table)
        frame = self._sql(table.query)
        if plan := table.partitioning:
            share_out = frame.repartitionByRange if plan.in_ranges else frame.repartition
            frame = share_out(plan.tasks, *plan.keys)
            frame = frame.sortWithinPartitions(*plan.keys, *plan.then_by)
        return frame

    def expect(self, rows: int) -> None:
        if rows > self._longest_table:
            self._longest_table = rows
            if self._is_configured:
                self._plan()

    def survey(self, probe: Callable[[int], Report]) -> list[Report]:
        """Run `probe` in a UDF pickled by value, so that it works where our package is missing."""
        cloudpickle.register_pickle_by_value(probing)  # type: ignore[no-untyped-call]
        probed = udf(lambda number: json.dumps(probe(number)), useArrow=False)
        found: list[Report] = []
        for _ in range(2):  # More executors may have joined by the second time.
            count = 2 * self.present_cores()
            numbers = self.session.range(count, numPartitions=count)
            rows = numbers.select(probed("id").alias("report")).collect()
            found += (json.loads(row.report) for row in rows)
        return found

    @abstractmethod
    def present_cores(self) -> int:
        """The number of cores on the executors that have joined so far."""

    @property
    def _is_short(self) -> bool:
        return self._longest_table <= _SHORT_ROWS

    def _plan_size(self, table: Table) -> int:
        """How many SELECTs the table's query has, with those of the views that it reads."""
        inherited = sum(self._plan_sizes.get(name, 1) for name in views_in(table))
        return table.query.count("SELECT") + inherited

    def _create_view(self, name: str, frame: DataFrame) -> None:
        frame.createTempView(name)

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
        rows = self._longest_table
        is_long = not self._is_short
        busy_cores = min(self.cores, math.ceil(rows / _SHORT_ROWS))
        partitions = max(1 + rows // _ROWS_PER_PARTITION, busy_cores)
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
        kind = next(number for number, each in enumerate(_EXPLAINED) if isinstance(error, each))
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

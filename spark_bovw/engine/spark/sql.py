"""What both Spark engines share. A table is a temporary view, and `apply` is `mapInArrow`."""

import json
import math
import uuid
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import udf
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from spark_bovw.common.arrow import Batches, one_row, schema_of
from spark_bovw.engine import probe as probing
from spark_bovw.engine import tasks
from spark_bovw.engine.base import Engine, views_in
from spark_bovw.engine.probe import Report
from spark_bovw.engine.spark.failures import explain_failure
from spark_bovw.engine.spark.worker import Task
from spark_bovw.engine.table import Table
from spark_bovw.storage.location import Location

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
    # Spark warns whenever it shortens the text of a plan, so these are past what our plans need.
    "spark.sql.debug.maxToStringFields": "1000",
    "spark.sql.maxPlanStringLength": "1000000",
    # To place such a union's tasks, Spark walks each cached table's lineage once for each path.
    "spark.sql.unionOutputPartitioning": "false",
    # ICU builds its tables for three seconds at the first `lower`, which we need only for ASCII.
    "spark.sql.icu.caseMappings.enabled": "false",
    # Queries then share their Python workers with RDDs, rather than starting a second set.
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",
}
_SHORT_ROWS = 20_000  # Up to here, shuffling takes longer than a query does.
_ROWS_PER_PARTITION = 100_000
_NAMES = schema_of("name")

# Spark asks for pandas before it passes Arrow batches, but no row of ours goes through it.
warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


class SparkSqlEngine(Engine):
    list_type = "array<{}>"

    def __init__(self) -> None:
        super().__init__()
        self._longest_table = 0
        self._is_configured = False
        self._applied: set[str] = set()
        """The names of the views whose rows come from Python tasks."""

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
        self._applied.add(name)

    def create_pinned(self, name: str, table: Table) -> None:
        """Keep the rows in the job's folder, where they outlive any executor.

        A job that has no folder, such as the checks of `publish`, computes them each time.
        """
        saved = self._saved(table, self.scratch().folder) if self._folder else table
        self._create_view(name, self.frame(saved))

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

    @property
    def _partitions(self) -> int:
        """How many partitions a query needs for the longest table."""
        rows = self._longest_table
        busy_cores = min(self.cores, math.ceil(rows / _SHORT_ROWS))
        return max(1 + rows // _ROWS_PER_PARTITION, busy_cores)

    def _frame_to_cache(self, table: Table, *, may_be_long: bool) -> DataFrame:
        """The table in few partitions, since each later query runs a task for each of them.

        Joins, sums and windows on a single partition also shuffle nothing.
        """
        frame = self.frame(table)
        if may_be_long:
            return frame
        if self._applied.intersection(views_in(table)):
            return frame.repartition(self._partitions)  # The Python tasks stay as many as they are.
        return frame.coalesce(1) if self._is_short else frame

    def _saved(self, table: Table, folder: Location) -> Table:
        """Store the table as Parquet files, and return a table that reads them."""
        fields = to_arrow_schema(self.frame(table).schema)
        types = {each.name: int if pa.types.is_integer(each.type) else each.type for each in fields}
        schema = schema_of(**types)
        names = table.apply(partial(_save, folder, schema), _NAMES).rows()
        return self.produce(Location.read_batches, [folder / row.name for row in names], schema)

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
        # Each task generates its own code, which pays only if it has many rows.
        compiles = self._longest_table > _SHORT_ROWS * self.cores
        self._set({"spark.sql.shuffle.partitions": str(self._partitions)})
        self._set({"spark.sql.codegen.wholeStage": str(compiles).lower()})
        self._set({"spark.sql.codegen.factoryMode": "FALLBACK" if compiles else "NO_CODEGEN"})


def _save(folder: Location, schema: pa.Schema, batches: Batches) -> Batches:
    for rows in filter(len, batches):
        name = uuid.uuid4().hex
        (folder / name).write_table(rows.cast(schema))
        yield one_row(_NAMES, name)

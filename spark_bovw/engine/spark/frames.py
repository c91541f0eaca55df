"""Our tables and functions in the user's own session."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import udf
from pyspark.sql.pandas.types import from_arrow_schema

from spark_bovw.common.arrow import Batches, padded, values_of
from spark_bovw.engine import tasks
from spark_bovw.engine.choice import choose_engine
from spark_bovw.engine.spark.classic import ClassicEngine
from spark_bovw.engine.spark.session import start_context
from spark_bovw.engine.spark.sql import SparkSqlEngine

Parts = Sequence[Callable[[], Iterable[pa.Table]]]


def engine_of(session: SparkSession) -> SparkSqlEngine:
    """Return an engine for the session. This also applies the session's storage settings."""
    if "connect" in type(session).__module__:
        from spark_bovw.engine.spark.connect import ConnectEngine

        return ConnectEngine(session=session)
    return ClassicEngine()


def users_session() -> SparkSession:
    """The active session of Spark or Spark Connect, or else a new local one."""
    engine = choose_engine()
    if isinstance(engine, SparkSqlEngine) and not isinstance(engine, ClassicEngine):
        return engine.session
    start_context(None)
    return SparkSession.builder.getOrCreate()


def data_frame(session: SparkSession, parts: Parts) -> DataFrame:
    """A task reads each part through our own store clients, so Spark needs no connector."""
    schema = next(iter(parts[0]())).schema
    task = engine_of(session).sent(partial(tasks.on_batches, partial(_read, parts, schema), schema))

    def read(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return task(numbers)

    columns = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    return session.range(len(parts), numPartitions=len(parts)).mapInArrow(read, columns)


def shared_with_tasks(session: SparkSession, value: object) -> Any:
    """An object whose `value` tasks can read. On Spark Connect it travels in the query."""
    engine = engine_of(session)
    if isinstance(engine, ClassicEngine):
        return engine.context.broadcast(value)
    return SimpleNamespace(value=value)


def register_function(
    session: SparkSession, name: str, row_of: Callable[[Any], pa.Table], schema: pa.Schema
) -> None:
    """Register a SQL function from one value to a struct.

    It takes a row at a time, since an Arrow batch has 10,000 rows of any size.
    """
    shared = shared_with_tasks(session, row_of)
    function = udf(
        lambda value: shared.value(value).to_pylist()[0], from_arrow_schema(schema), useArrow=False
    )
    session.udf.register(name, function)


def _read(parts: Parts, schema: pa.Schema, numbers: Batches) -> Batches:
    for number in values_of(numbers, "id"):
        for rows in parts[number]():
            yield padded(rows, schema)

"""Our tables as DataFrames of the user's own session."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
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


def _read(parts: Parts, schema: pa.Schema, numbers: Batches) -> Batches:
    for number in values_of(numbers, "id"):
        for rows in parts[number]():
            yield padded(rows, schema)

"""Passing DataFrames of images to the stages, and adding their results, for `spark_bovw.ml`."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, StringType, StructField, StructType

from spark_bovw.archive.parts.refusal import SceneLimit, kind_of
from spark_bovw.archive.sources import checked_bytes
from spark_bovw.common.types import Result
from spark_bovw.common.uris import in_full, is_uri, mounted
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.engine.spark.classic import ClassicEngine
from spark_bovw.engine.spark.frames import engine_of, shared_with_tasks
from spark_bovw.engine.spark.session import on_default_file_system
from spark_bovw.engine.spark.sql import BATCH_PROPERTY
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.encoding import ImageFeatures, describe
from spark_bovw.learning.recipe import Recipe
from spark_bovw.storage.location import Location
from spark_bovw.train.staging import Staging

Columns = Callable[[ImageFeatures], tuple[Any, ...]]


def require_column(frame: DataFrame, name: str, *, binary: bool = False) -> None:
    if name not in frame.columns:
        raise InputError(f"there is no column {name!r}; there are: {', '.join(frame.columns)}")
    kind = frame.schema[name].dataType
    if binary and not isinstance(kind, BinaryType):
        raise InputError(f"the column {name!r} holds {kind.simpleString()}, not images' bytes")


def qualified(session: SparkSession, path: str) -> Location:
    """A path as Spark reads it: one with no scheme is on the cluster's default file system."""
    engine = engine_of(session)
    is_plain = path.startswith("file:") or not is_uri(in_full(path))
    if isinstance(engine, ClassicEngine) and is_plain:
        path = on_default_file_system(engine.context, path)
    return Location.parse(mounted(path))


def fitted(
    fit: Callable[[Staging, Settings, Engine], Result],
    rows: DataFrame,
    settings: Settings,
    work: str,
) -> Result:
    """Write rows of image bytes, with or without a label, as a temporary archive, and `fit` it."""
    session = rows.sparkSession
    engine = engine_of(session)
    engine.stated_tasks = settings.spark.partitions
    is_local = isinstance(engine, ClassicEngine) and str(engine.context.master).startswith("local")
    if not (work or is_local):
        raise InputError("set workDir to a folder that both this program and the executors reach")
    with Staging.below(qualified(session, work) if work else None) as staging:
        with engine.scope(), _short_batches(session):
            task = engine.sent(partial(_stage, staging))
            counts = rows.mapInArrow(lambda batches: task(batches), "written long").collect()
        if not sum(row.written for row in counts):
            raise InputError("the DataFrame holds no images")
        return fit(staging, settings, engine)


@contextmanager
def _short_batches(session: SparkSession) -> Iterator[None]:
    """Shorten Arrow batches, unless serverless Spark refuses. Spark 3.5 passes 10,000 images."""
    with ExitStack() as held:
        with suppress(PySparkException):
            earlier = str(session.conf.get(BATCH_PROPERTY))
            session.conf.set(BATCH_PROPERTY, "16")
            held.callback(session.conf.set, BATCH_PROPERTY, earlier)
        yield


@dataclass(frozen=True)
class Results:
    recipe: Recipe
    scenes: SceneLimit
    columns: Columns
    fields: Sequence[StructField]
    """The name and type of each value that `columns` returns."""
    if_unreadable: str
    """keep, skip or error."""

    def beside(self, frame: DataFrame, image: str, reason: str) -> DataFrame:
        """Append the result fields and the `reason` column, skipping any whose name is empty.

        Only the image goes to Python, so other columns stay as they are, and the frame may be a
        stream. The UDF takes one row at a time, as an Arrow batch has 10,000 rows of any size.
        """
        require_column(frame, image, binary=True)
        added = [*self.fields, StructField(reason, StringType())]
        named = [field for field in added if field.name]
        counts = Counter([*set(frame.columns), *(field.name for field in named)])
        repeated = [name for name, count in counts.items() if count > 1]
        if repeated:
            raise InputError(f"the column {repeated[0]!r} exists already")
        shared = shared_with_tasks(frame.sparkSession, self)
        kind = StructType(
            [StructField(f"_{number}", field.dataType) for number, field in enumerate(added)]
        )
        # Spark would repeat a deterministic function for each column and filter that uses it.
        work = sql.udf(lambda data: _row(shared.value, data), kind, useArrow=False)
        work = work.asNondeterministic()
        result = f"result_{uuid.uuid4().hex}"
        escaped = image.replace("`", "``")
        rows = frame.withColumn(result, work(frame[f"`{escaped}`"]))
        values = [sql.col(result)[name] for name in kind.names]
        if self.if_unreadable == "skip":
            rows = rows.where(values[-1].isNull())
        columns = [
            value.alias(field.name, metadata=field.metadata)
            for value, field in zip(values, added, strict=True)
            if field.name
        ]
        return rows.select("*", *columns).drop(result)


def _stage(staging: Staging, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Write a task's rows under its partition id. SQL's own is always 0 on a local table."""
    task: Any = TaskContext.get()
    columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
    rows = (row for each in columns for row in zip(*each, strict=True))
    written = staging.write(rows, task.partitionId())
    yield pa.record_batch({"written": [written]})


def _row(results: Results, data: bytes | None) -> tuple[Any, ...]:
    """Return one image's result values, followed by why it was unreadable, or None."""
    try:
        image = checked_bytes(data)
        results.scenes.check(kind_of(image))
        return *results.columns(describe(results.recipe, image)), None
    except UnreadableImageError as error:
        if results.if_unreadable == "error":
            raise
        nulls = [None] * len(results.fields)
        return *nulls, error.reason

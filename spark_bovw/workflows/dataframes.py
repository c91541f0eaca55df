"""Between DataFrames of images and the stages, for `spark_bovw.ml`."""

import tempfile
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.types import BinaryType, StringType, StructField, StructType

from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.internals import on_default_file_system
from spark_bovw.cluster.session import share_storage_settings
from spark_bovw.common.storage import Location
from spark_bovw.common.uris import in_full, is_uri, mounted
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.store.models import load_model
from spark_bovw.workflows.in_memory import USUAL_LIMITS
from spark_bovw.workflows.index import learn_codebooks
from spark_bovw.workflows.train import Request, run_stages

Columns = Callable[[ImageFeatures], tuple[Any, ...]]

_BATCH_ROWS, _BATCH_BYTES = 256, 1 << 26
_STAGED = pa.schema({"image": pa.large_binary(), "label": pa.string()})


def require_column(frame: DataFrame, name: str, *, binary: bool = False) -> None:
    if name not in frame.columns:
        raise InputError(f"there is no column {name!r}; there are: {', '.join(frame.columns)}")
    if binary and not isinstance(kind := frame.schema[name].dataType, BinaryType):
        raise InputError(f"the column {name!r} holds {kind.simpleString()}, not images' bytes")


def qualified(session: SparkSession, path: str) -> Location:
    """A path as Spark reads it: one with no scheme is on the cluster's default file system."""
    share_storage_settings(session.sparkContext)
    if path.startswith("file:") or not is_uri(in_full(path)):
        path = on_default_file_system(session.sparkContext, path)
    return Location.parse(mounted(path))


def fit_predictor(rows: DataFrame, settings: Settings, work: str) -> Predictor:
    """From rows of (bytes, label)."""
    with _staged(rows, work) as (images, out):
        cluster = Cluster(partitions=settings.spark.partitions)
        run_stages(Request(images, out, settings), cluster, last="train")
        return load_model(out)


def fit_codebooks(rows: DataFrame, settings: Settings, work: str) -> Codebooks:
    """From rows of bytes."""
    with _staged(rows, work) as (images, out):
        return learn_codebooks(images, out, settings, Cluster(partitions=settings.spark.partitions))


@contextmanager
def _staged(rows: DataFrame, work: str) -> Iterator[tuple[Location, Location]]:
    """The rows as an archive, and a place for output. Both are removed afterwards."""
    session = rows.sparkSession
    if not work and not str(session.sparkContext.master).startswith("local"):
        raise InputError("on a cluster, set workDir to a folder that the executors can write")
    root = qualified(session, work) if work else Location.parse(tempfile.gettempdir())
    folder = root / f"spark-bovw-{uuid.uuid4().hex}"
    try:
        if not rows.rdd.mapPartitionsWithIndex(partial(_stage, folder / "images")).sum():
            raise InputError("the DataFrame holds no images")
        yield folder / "images", folder / "out"
    finally:
        folder.delete()


@dataclass(frozen=True)
class Results:
    recipe: Recipe
    columns: Columns
    fields: Sequence[StructField]
    """One for each of the columns."""
    if_unreadable: str
    """keep, skip or error."""

    def beside(self, frame: DataFrame, image: str, reason: str) -> DataFrame:
        """Append the fields, and `reason` for an unreadable image; but none that has no name.

        Only the image goes to Python, so other columns stay as they are, and the frame may be a
        stream. The function takes a row at a time: an Arrow batch has 10,000, whatever their size.
        """
        require_column(frame, image, binary=True)
        added = [*self.fields, StructField(reason, StringType())]
        named = [field for field in added if field.name]
        for name, count in Counter([*{*frame.columns}, *(field.name for field in named)]).items():
            if count > 1:
                raise InputError(f"the column {name!r} exists already")
        shared = frame.sparkSession.sparkContext.broadcast(self)
        kind = StructType([StructField(f"_{n}", each.dataType) for n, each in enumerate(added)])
        # Spark would repeat a deterministic function for each column and filter that uses it.
        work = sql.udf(
            lambda data: _row(shared.value, data), kind, useArrow=False
        ).asNondeterministic()
        result = f"result_{uuid.uuid4().hex}"
        rows = frame.withColumn(result, work(frame[f"`{image.replace('`', '``')}`"]))
        values = [sql.col(result)[name] for name in kind.names]
        if self.if_unreadable == "skip":
            rows = rows.where(values[-1].isNull())
        columns = [
            value.alias(field.name, metadata=field.metadata)
            for value, field in zip(values, added, strict=True)
            if field.name
        ]
        return rows.select("*", *columns).drop(result)


def _batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row[0] or b"")
        if len(batch) == _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _stage(folder: Location, partition: int, rows: Iterable[Row]) -> Iterator[int]:
    # Not Spark's writer: its random file names would reach the image ids, and so the triplets.
    for number, batch in enumerate(_batches(rows)):
        columns = list(map(list, zip(*batch, strict=True)))
        table = pa.table(columns, schema=pa.schema([*_STAGED][: len(columns)]))
        (folder / f"{partition:06}-{number:06}.parquet").write_table(table, dense=["image"])
        yield len(batch)


def _row(results: Results, data: bytes | None) -> tuple[Any, ...]:
    """The fields' values, and the reason."""
    try:
        if data is None:
            raise UnreadableImageError("missing", "the row's image is null")
        USUAL_LIMITS.check_bytes(len(data))
        return *results.columns(describe(results.recipe, bytes(data))), None
    except UnreadableImageError as error:
        if results.if_unreadable == "error":
            raise
        return *[None] * len(results.fields), error.reason

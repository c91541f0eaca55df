"""Between DataFrames of images and the stages, for `spark_bovw.ml`."""

import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql.types import BinaryType, StringType, StructField, StructType

from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.storage import Location
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.store.models import load_model
from spark_bovw.workflows.in_memory import USUAL_LIMITS
from spark_bovw.workflows.index import learn_codebooks
from spark_bovw.workflows.train import Request, run_stages

Columns = Callable[[Iterable[ImageFeatures]], Iterable[tuple[Any, ...]]]

_BATCH_ROWS, _BATCH_BYTES = 256, 1 << 26
_STAGED = pa.schema({"image": pa.large_binary(), "label": pa.string()})


def require_column(frame: DataFrame, name: str, *, binary: bool = False) -> None:
    if name not in frame.columns:
        raise InputError(f"there is no column {name!r}; there are: {', '.join(frame.columns)}")
    if binary and not isinstance(kind := frame.schema[name].dataType, BinaryType):
        raise InputError(f"the column {name!r} holds {kind.simpleString()}, not images' bytes")


def qualified(session: SparkSession, path: str) -> Location:
    """A path as Spark reads it: one with no scheme is on the cluster's default file system."""
    context: Any = session.sparkContext
    parsed = context._jvm.org.apache.hadoop.fs.Path(path)
    whole = parsed.getFileSystem(context._jsc.hadoopConfiguration()).makeQualified(parsed)
    return Location.parse(whole.toString().removeprefix("file:"))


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


def with_columns(
    frame: DataFrame,
    image: str,
    recipe: Recipe,
    columns: Columns,
    fields: Sequence[StructField],
    reason: str,
) -> DataFrame:
    """Append the fields, null for an unreadable image; and `reason`, null for a readable one."""
    require_column(frame, image, binary=True)
    added = [*fields, StructField(reason, StringType())]
    for name in {field.name for field in added} & set(frame.columns):
        raise InputError(f"the column {name!r} exists already")
    shared = frame.sparkSession.sparkContext.broadcast((recipe, columns))
    rows = frame.rdd.mapPartitions(
        partial(_append, shared, frame.columns.index(image), len(fields))
    )
    return frame.sparkSession.createDataFrame(
        rows, StructType([*frame.schema, *added]), verifySchema=False
    )


def _batches(rows: Iterable[Row], image: int) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row[image] or b"")
        if len(batch) == _BATCH_ROWS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _stage(folder: Location, partition: int, rows: Iterable[Row]) -> Iterator[int]:
    # Not Spark's writer: its random file names would reach the image ids, and so the triplets.
    for number, batch in enumerate(_batches(rows, 0)):
        columns = list(map(list, zip(*batch, strict=True)))
        table = pa.table(columns, schema=pa.schema([*_STAGED][: len(columns)]))
        (folder / f"{partition:06}-{number:06}.parquet").write_table(table, dense=["image"])
        yield len(batch)


def _append(
    shared: "Broadcast[tuple[Recipe, Columns]]", image: int, count: int, rows: Iterable[Row]
) -> Iterator[tuple[Any, ...]]:
    recipe, columns = shared.value
    for batch in _batches(rows, image):
        reasons: list[str | None] = []
        values = iter(list(columns(_readable(recipe, (row[image] for row in batch), reasons))))
        for row, reason in zip(batch, reasons, strict=True):
            yield (*row, *((None,) * count if reason else next(values)), reason)


def _readable(
    recipe: Recipe, images: Iterable[bytes | None], reasons: list[str | None]
) -> Iterator[ImageFeatures]:
    for data in images:
        try:
            if data is None:
                raise UnreadableImageError("missing", "the row's image is null")
            USUAL_LIMITS.check_bytes(len(data))
            yield describe(recipe, bytes(data))
            reasons.append(None)
        except UnreadableImageError as error:
            reasons.append(error.reason)

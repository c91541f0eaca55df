"""compare: what each channel is worth, for the report. It fits SVMs on a bounded sample."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import seeded_order, stratified
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Floats, Integers, Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.fusion.comparison import compare_channels
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.store.encodings import POINTER, EncodingStore
from spark_bovw.store.pool import Pool

_CLASSES, _TRAINING, _TESTS = 120, 1500, 1000
_SHOWN_IMAGES = 480
_TEST = POINTER.append(pa.field("label", pa.string()))


def run(
    cluster: Cluster,
    pool: Pool,
    tests: DataFrame,
    store: EncodingStore,
    weights: dict[str, float],
    c: float,
    settings: Settings,
    kernel_sample: Location,
) -> Json | None:
    rows, labels = pool.rows(0), pool.labels
    classes = np.argsort(-np.bincount(labels[rows]), kind="stable")[:_CLASSES]
    training = pool.thin(rows[np.isin(labels[rows], classes)], _TRAINING)
    tests = tests.where(sql.col("label").isin([pool.classes[label] for label in classes]))
    tested = tables.collect(
        stratified(tests, ["label"], seeded_order("hash", pool.seed), _TESTS), _TEST
    )
    task = partial(_similarities, pool, training, store, tested)
    similarities = dict(
        zip(weights, cluster.map(task, [*settings.kernels_by_channel.items()]), strict=True)
    )
    shown = np.searchsorted(training, pool.thin(training, _SHOWN_IMAGES))
    shown = shown[np.argsort(labels[training[shown]], kind="stable")]
    parts = ((name, values[np.ix_(shown, shown)]) for name, values in similarities.items())
    kernel = fuse(parts, weights, (len(shown),) * 2)
    kernel_sample.write_arrays({"kernel": kernel.astype("f2"), "labels": labels[training[shown]]})
    if not len(tested):
        return None
    truth = np.append(labels[training], pc.index_in(tested["label"], pa.array(pool.classes)))
    figures = compare_channels(similarities, truth, weights, c, settings.classifier)
    return figures | {"n_train": len(training), "n_test": len(tested), "classes": len(classes)}


def _similarities(
    pool: Pool,
    training: Integers,
    store: EncodingStore,
    tests: pa.Table,
    channel: tuple[str, Kernel],
) -> Floats:
    name, kernel = channel
    columns = kernel.prepare(pool.read(training, [name])[name])
    blocks = [kernel.block(columns, columns)]
    if len(tests):
        blocks.append(kernel.block(kernel.prepare(store.read(tests, [name])[name]), columns))
    return np.vstack(blocks)

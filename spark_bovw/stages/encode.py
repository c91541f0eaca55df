"""encode: give each image an encoding in each channel, wherever the index has none."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.types import Json
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.store.describer import READABLE, Describer
from spark_bovw.store.encodings import EncodingStore
from spark_bovw.store.index import Index
from spark_bovw.store.inventory import in_reading_order
from spark_bovw.store.tables import distinct

_DONE = pa.schema({"images": pa.int64(), "bytes": pa.int64(), "channels": pa.list_(pa.string())})


def run(
    cluster: Cluster, images: DataFrame, chunks: int, index: Index, describer: Describer
) -> Json:
    """`images` is cached. `described` counts those that had to be read, and `channels` says why."""
    task = partial(_encode, describer, index.codebooks, index.store)
    done = tables.by_chunk(cluster, task, tables.conform(images, READABLE), chunks, _DONE)
    sums = done.groupBy("channels").agg(sql.sum("images"), sql.sum("bytes")).collect()
    return {
        "described": sum(row[1] for row in sums),
        "bytes": sum(row[2] for row in sums),
        "channels": [name for name in index.encodings if any(name in row[0] for row in sums)],
    }


def _encode(
    describer: Describer, codebooks: Codebooks, store: EncodingStore, chunks: Iterator[pa.Table]
) -> Iterator[pa.Table]:
    with describer.reader() as reader:
        for chunk in chunks:
            images = distinct(in_reading_order(chunk), "hash")
            if channels := store.lacking(images):
                encodings = codebooks.only(channels).encode(
                    describer.through(reader, channels, images)
                )
                yield pa.table(
                    [[len(images)], [store.write(images, encodings)], [channels]], schema=_DONE
                )

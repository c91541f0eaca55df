"""encode: give each image an encoding in each channel, wherever the index has none."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.common.arrow import distinct
from spark_bovw.common.types import Json
from spark_bovw.engine.files import by_chunk
from spark_bovw.engine.table import Table
from spark_bovw.index.describer import READABLE, Describer
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import Index
from spark_bovw.learning.encoding import Codebooks

_DONE = pa.schema({"images": pa.int64(), "bytes": pa.int64(), "channels": pa.list_(pa.string())})


def run(images: Table, chunks: int, index: Index, describer: Describer) -> Json:
    """`images` is cached. `described` counts those that had to be read, and `channels` says why."""
    task = partial(_encode, describer, index.codebooks, index.store)
    done = by_chunk(task, images.conform(READABLE), chunks, _DONE)
    sums = done.group_by("channels", images="sum(images)", bytes="sum(bytes)").rows()
    return {
        "described": sum(row.images for row in sums),
        "bytes": sum(row.bytes for row in sums),
        "channels": [name for name in index.encodings if any(name in row.channels for row in sums)],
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

"""kernels: each channel's similarities between training images, where a join puts them.

Tasks gather the images' encodings into sides. The sides are joined with themselves, on and above
the diagonal, where some repeat trains on images of both; or for the scalable solver, with the pairs
that the triplets name. Each row of the join is a block, which its task computes and writes.
"""

from collections.abc import Iterator, Mapping
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_bovw.archive.entries import cut
from spark_bovw.cluster import tables
from spark_bovw.cluster.executors import Cluster
from spark_bovw.cluster.sampling import seeded_order, stratified
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Integers, Json
from spark_bovw.config.settings import Settings
from spark_bovw.learning.fusion.opa import WeightOptions
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.stages.splits import in_repeat
from spark_bovw.store import inventory
from spark_bovw.store.blocks import FOLDER, Block
from spark_bovw.store.encodings import EncodingStore
from spark_bovw.store.inventory import Inventory, in_reading_order
from spark_bovw.store.pool import Pool
from spark_bovw.store.tables import distinct, with_columns

SAMPLE_IMAGES = 4096  # of each repeat, for the scalable solver
_BLOCK_VALUES = 1 << 25  # of one channel's encodings, along one side of a block

_IMAGE = pa.schema(
    map(
        inventory.SCHEMA.field,
        ("image_id", "file", "offset", "hash", "chunk", "label", "labels", "unit"),
    )
)
_TEXTS = pa.list_(pa.string())
_SIDE = pa.schema({"side": pa.int64(), "repeats": pa.int64(), "ids": _TEXTS, "hashes": _TEXTS})
_PAIRS = pa.schema(dict.fromkeys(("row_side", "column_side", "place"), pa.int64()))
_DONE = pa.schema({"pairs": pa.int64()})


def run(
    cluster: Cluster,
    images: Inventory,
    store: EncodingStore,
    settings: Settings,
    solver: str,
    folder: Location,
) -> Json:
    compared = _compared(cluster, images, settings.seed, sample=solver == "scalable")
    size = min(settings.kernels.block_size, _BLOCK_VALUES // max(settings.lengths.values()))
    count = -(-len(compared) // size)
    starts = np.arange(count) * len(compared) // count
    side_of = np.searchsorted(starts, np.arange(len(compared)), "right") - 1
    named = with_columns(compared, chunk=[_side_name(side) for side in side_of])
    pool = Pool.write(folder, named, images.strata, settings)
    gather = partial(_gather, store, pool.store)
    sides = cluster.keep(cluster.produce(gather, [*enumerate(cut(compared, starts))], _SIDE))
    rows, columns = (
        sides.toDF(*(f"{each}_{n}" for n in _SIDE.names)) for each in ("row", "column")
    )
    if solver == "scalable":
        draw = partial(_pairs, pool, settings.weights, np.append(starts, len(compared)))
        pairs = cluster.produce(draw, images.repeats, _PAIRS).groupBy("row_side", "column_side")
        places = pairs.agg(sql.sort_array(sql.collect_set("place")).alias("places"))
        blocks = places.join(rows, "row_side").join(columns, "column_side")
    else:
        is_needed = sql.expr("row_side <= column_side and row_repeats & column_repeats != 0")
        blocks = rows.join(sql.broadcast(columns), is_needed)
    tasks = cluster.task_count(count * (count + 1) // 2)
    dealt = tables.spread(cluster.keep(blocks), tasks, "row_side", "column_side")
    compute = partial(_compute, pool.store, settings.kernels_by_channel, folder / FOLDER)
    written, values = (
        cluster.apply(compute, dealt, _DONE).agg(sql.count("*"), sql.sum("pairs")).collect()[0]
    )
    return {"blocks": written, "pairs": values or 0}


def _compared(cluster: Cluster, images: Inventory, seed: int, *, sample: bool) -> pa.Table:
    """With `repeats`: a bit for each repeat that compares the image."""
    frame = tables.read(cluster, images.table, inventory.SCHEMA)
    chosen = frame.where("trains != 0").withColumnRenamed("trains", "repeats")
    if sample and max(map(images.training_count, images.repeats)) > SAMPLE_IMAGES:
        frame, order = cluster.keep(frame), seeded_order("hash", seed)
        samples = (
            stratified(
                frame.where(in_repeat("trains", r)), ["label"], order, SAMPLE_IMAGES
            ).withColumn("bit", sql.lit(1 << r))
            for r in images.repeats
        )
        chosen = (
            reduce(DataFrame.union, samples)
            .groupBy(_IMAGE.names)
            .agg(sql.sum("bit").alias("repeats"))
        )
    return in_reading_order(tables.collect(chosen, _IMAGE.append(pa.field("repeats", pa.int64()))))


def _side_name(side: int) -> str:
    return f"side-{side:05}"


def _gather(
    source: EncodingStore, target: EncodingStore, numbered: tuple[int, pa.Table]
) -> Iterator[pa.Table]:
    """Scattered over a large index, a side's images would cost a chunk's reading in each block."""
    side, images = numbered
    unique = distinct(images, "hash")
    for channel in target.folders:
        target.write(with_columns(unique, chunk=_side_name(side)), source.read(unique, [channel]))
    repeats = np.bitwise_or.reduce(images["repeats"].to_numpy())
    yield pa.table(
        [[side], [repeats], [images["image_id"].to_pylist()], [images["hash"].to_pylist()]],
        schema=_SIDE,
    )


def _pairs(pool: Pool, options: WeightOptions, bounds: Integers, repeat: int) -> Iterator[pa.Table]:
    pairs = np.unique(pool.triplet_pairs(repeat, options), axis=0)
    sides = np.searchsorted(bounds, pairs, "right") - 1
    down, across = (pairs - bounds[sides]).T
    yield pa.table([*sides.T, down * np.diff(bounds)[sides[:, 1]] + across], schema=_PAIRS)


def _compute(
    store: EncodingStore,
    kernels: Mapping[str, Kernel],
    folder: Location,
    blocks: Iterator[pa.Table],
) -> Iterator[pa.Table]:
    for block in (table[n : n + 1].to_pylist()[0] for table in blocks for n in range(len(table))):
        row, column = block["row_side"], block["column_side"]
        down, across = (
            with_columns(pa.table({"hash": block[f"{each}_hashes"]}), chunk=_side_name(side))
            for each, side in (("row", row), ("column", column))
        )
        places, values = np.array(block["places"]) if "places" in block else None, {}
        for name, kernel in kernels.items():
            left = kernel.prepare(store.read(down, [name])[name])
            right = left if row == column else kernel.prepare(store.read(across, [name])[name])
            if places is None:
                values[name] = kernel.block(left, right)
            else:
                values[name] = kernel.pairs(left, right, *np.divmod(places, len(across)))
        file = folder / f"block-{row:04}-{column:04}.parquet"
        Block(block["row_ids"], block["column_ids"], values, places).write(file)
        yield pa.table({"pairs": [len(down) * len(across) if places is None else len(places)]})

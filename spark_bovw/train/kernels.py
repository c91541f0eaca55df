"""kernels: each channel's similarities between training images, computed in blocks.

The images are cut into consecutive groups, called stripes. A join pairs up the stripes, on and
above the diagonal, where some repeat trains on images of both. For the scalable solver, it keeps
only the pairs that the triplets need. Each row of the join is a block, which a task writes.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import cut
from spark_bovw.common.arrow import Batches, one_row, schema_of
from spark_bovw.common.types import Integers
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Table
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.sampling import seeded_order, stratified
from spark_bovw.learning.fusion.opa import WeightOptions
from spark_bovw.storage.location import Location
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernel_blocks import FOLDER, BlockWriter
from spark_bovw.train.kernel_sample import SAMPLE_FILE, KernelSample
from spark_bovw.train.runs import Earlier
from spark_bovw.train.stage_records import KernelCounts

SAMPLE_IMAGES = 4096  # of each repeat, for the scalable solver
_BLOCK_VALUES = 1 << 25  # of one channel's encodings, along one side of a block

_IMAGE = schema_of(
    "image_id", "file", offset=int, hash=str, chunk=str, label=str, labels=list[str], unit=str
)
_LISTED = ("image_id", "hash", "chunk")
_STRIPE = schema_of(stripe=int, repeats=int, **dict.fromkeys(_LISTED, list[str]))
_PAIRS = schema_of(row_stripe=int, column_stripe=int, places=pa.list_(pa.int64()))
_DONE = schema_of(pairs=int)


def run(
    images: Inventory,
    store: EncodingStore,
    settings: Settings,
    earlier: Earlier | None,
    folder: Location,
) -> KernelCounts:
    """Write the blocks. In the result, `pairs` counts the pairs that could not be reused."""
    is_scalable = settings.solver_for(images.training_count()) == "scalable"
    engine, chosen = (
        images.accepted().engine,
        _chosen(images, settings.seed, is_bounded=is_scalable),
    )
    size = min(settings.kernels.block_size, _BLOCK_VALUES // max(settings.lengths.values()))
    count = -(-len(chosen) // size)
    starts = np.arange(count) * len(chosen) // count
    (folder / SAMPLE_FILE).write_table(chosen)
    sample = KernelSample.open(folder, images.strata, store, settings)
    stripes = engine.table(
        pa.concat_tables(map(_stripe, range(count), cut(chosen, starts)))
    ).cache()
    down, across = (
        stripes.select(**{f"{each}_{name}": name for name in _STRIPE.names})
        for each in ("row", "column")
    )
    if is_scalable:
        draw = partial(_pairs, sample, settings.weights, np.append(starts, len(chosen)))
        pairs = engine.produce(draw, [images.repeats], _PAIRS)
        blocks = pairs.join(down, "row_stripe").join(across, "column_stripe")
    else:
        is_needed = "row_stripe <= column_stripe AND (row_repeats & column_repeats) != 0"
        blocks = down.pairs_with(across, is_needed)
    tasks = engine.task_count(count * (count + 1) // 2)
    writer = BlockWriter(store, settings.kernels_by_channel, sample.longest)
    compute = partial(
        _compute, writer.reusing(earlier.stages("kernels") if earlier else ()), folder
    )
    done = blocks.cache().in_ranges(tasks, "row_stripe", "column_stripe").apply(compute, _DONE)
    counts = done.totals(blocks="count(*)", pairs="coalesce(sum(pairs), 0)")
    return KernelCounts(blocks=counts.blocks, pairs=counts.pairs)


def _chosen(images: Inventory, seed: int, *, is_bounded: bool) -> pa.Table:
    """The images to compare, with `repeats`: a bit for each repeat that compares the image."""
    chosen = images.accepted().where("trains != 0").select(*_IMAGE.names, repeats="trains")
    if is_bounded and max(map(images.training_count, images.repeats)) > SAMPLE_IMAGES:
        sampled = partial(stratified, strata=["label"], key=seeded_order("hash", seed))
        samples = (
            sampled(images.rows_in("trains", r), count=SAMPLE_IMAGES).with_columns(
                repeats=str(1 << r)
            )
            for r in images.repeats
        )
        chosen = Table.union(*samples).group_by(*_IMAGE.names, repeats="sum(repeats)")
    return in_reading_order(chosen.collect(schema_of(_IMAGE, repeats=int)))


def _stripe(number: int, images: pa.Table) -> pa.Table:
    repeats = np.bitwise_or.reduce(images["repeats"].to_numpy())
    return one_row(_STRIPE, number, repeats, *(images[name].to_pylist() for name in _LISTED))


def _pairs(
    sample: KernelSample, options: WeightOptions, bounds: Integers, repeats: Iterable[int]
) -> Batches:
    """For each block, the places of the pairs that some repeat's triplets name."""
    pairs = np.unique(np.vstack([sample.triplet_pairs(r, options) for r in repeats]), axis=0)
    stripes = np.searchsorted(bounds, pairs, "right") - 1
    down, across = (pairs - bounds[stripes]).T
    places = down * np.diff(bounds)[stripes[:, 1]] + across
    for block in np.unique(stripes, axis=0):
        yield pa.table([*block[:, None], [places[(stripes == block).all(axis=1)]]], schema=_PAIRS)


def _compute(writer: BlockWriter, folder: Location, blocks: Batches) -> Batches:
    for block in (table[n : n + 1].to_pylist()[0] for table in blocks for n in range(len(table))):
        down, across = (
            pa.table({name: block[f"{side}_{name}"] for name in _LISTED})
            for side in ("row", "column")
        )
        file = (
            folder / FOLDER / f"block-{block['row_stripe']:04}-{block['column_stripe']:04}.parquet"
        )
        places = np.array(block["places"]) if "places" in block else None
        yield one_row(_DONE, writer.write(file, down, across, places))

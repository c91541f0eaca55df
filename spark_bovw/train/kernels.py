"""kernels: each channel's similarities between training images, computed in blocks.

The images are cut into consecutive groups, called stripes. A join pairs up the stripes, on and
above the diagonal, where some repeat trains on images of both. For the scalable solver, it keeps
only the pairs that the triplets need. Each row of the join is a block, which a task writes.
"""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from spark_bovw.archive.addresses import in_reading_order
from spark_bovw.archive.entries import cut
from spark_bovw.common.arrow import Batches, one_row, schema_of
from spark_bovw.common.types import Integers
from spark_bovw.engine import Table
from spark_bovw.index.sampling import seeded_order, stratified
from spark_bovw.learning.fusion.opa import WeightOptions
from spark_bovw.storage.location import Location
from spark_bovw.train.inventory import Inventory
from spark_bovw.train.kernel_blocks import FOLDER, BlockWriter
from spark_bovw.train.kernel_sample import SAMPLE_FILE, KernelSample
from spark_bovw.train.stage_records import KernelCounts
from spark_bovw.train.trainer import Training

SAMPLE_IMAGES = 4096  # of each repeat, for the scalable solver
_BLOCK_VALUES = 1 << 25  # of one channel's encodings, along one side of a block

_IMAGE = schema_of(
    "image_id", "file", offset=int, hash=str, chunk=str, label=str, labels=list[str], unit=str
)
_LISTED = ("image_id", "hash", "chunk")
_STRIPE = schema_of(stripe=int, repeats=int, **dict.fromkeys(_LISTED, list[str]))
_PAIRS = schema_of(row_stripe=int, column_stripe=int, places=pa.list_(pa.int64()))
_DONE = schema_of(pairs=int)


def run(training: Training, folder: Location) -> KernelCounts:
    """Write the sample and its blocks."""
    images = training.images
    settings = training.settings
    engine = training.stages.engine
    is_scalable = settings.solver_for(images.training_count()) == "scalable"
    chosen = _chosen(images, settings.seed, is_bounded=is_scalable)
    (folder / SAMPLE_FILE).write_table(chosen)
    sample = KernelSample.open(folder, images.strata, training.index.store, settings)

    size = min(settings.kernels.block_size, _BLOCK_VALUES // sample.longest)
    count = math.ceil(len(chosen) / size)
    starts = np.arange(count) * len(chosen) // count
    rows = [_stripe(number, part) for number, part in enumerate(cut(chosen, starts))]
    stripes = engine.table(pa.concat_tables(rows)).cache()
    down = stripes.select(**{f"row_{name}": name for name in _STRIPE.names})
    across = stripes.select(**{f"column_{name}": name for name in _STRIPE.names})
    if is_scalable:
        draw = partial(_pairs, sample, settings.weights, np.append(starts, len(chosen)))
        pairs = engine.produce(draw, [images.repeats], _PAIRS)
        blocks = pairs.join(down, "row_stripe").join(across, "column_stripe")
    else:
        is_needed = "row_stripe <= column_stripe AND (row_repeats & column_repeats) != 0"
        blocks = down.pairs_with(across, is_needed)

    writer = BlockWriter(sample.store, settings.kernels_by_channel, sample.longest)
    if earlier := training.find_earlier():
        writer = writer.reusing(earlier.stages("kernels"))
    tasks = engine.task_count(count * (count + 1) // 2)
    blocks = blocks.cache().in_ranges(tasks, "row_stripe", "column_stripe")
    done = blocks.apply(partial(_compute, writer, folder), _DONE)
    counts = done.totals(blocks="count(*)", pairs="coalesce(sum(pairs), 0)")
    return KernelCounts(blocks=counts.blocks, pairs=counts.pairs)


def _chosen(images: Inventory, seed: int, *, is_bounded: bool) -> pa.Table:
    """The images to compare, with `repeats`: a bit for each repeat that compares the image."""
    chosen = images.accepted().where("trains != 0").select(*_IMAGE.names, repeats="trains")
    if is_bounded and max(map(images.training_count, images.repeats)) > SAMPLE_IMAGES:
        order = seeded_order("hash", seed)
        samples = []
        for repeat in images.repeats:
            some = stratified(images.rows_in("trains", repeat), ["label"], order, SAMPLE_IMAGES)
            samples.append(some.with_columns(repeats=str(1 << repeat)))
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


def _compute(writer: BlockWriter, folder: Location, batches: Batches) -> Batches:
    for blocks in batches:
        for number in range(len(blocks)):  # One at a time, as a row holds long lists.
            (block,) = blocks[number : number + 1].to_pylist()
            down = pa.table({name: block[f"row_{name}"] for name in _LISTED})
            across = pa.table({name: block[f"column_{name}"] for name in _LISTED})
            places = np.array(block["places"]) if "places" in block else None
            name = f"block-{block['row_stripe']:04}-{block['column_stripe']:04}.parquet"
            yield one_row(_DONE, writer.write(folder / FOLDER / name, down, across, places))

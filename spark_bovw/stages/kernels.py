"""kernels: each channel's similarities between training images, block by block.

Row blocks are joined with column blocks, on and above the diagonal, where some repeat trains on
images of both. The join carries the blocks' numbers; a task reads the two blocks' encodings. For
the scalable solver, only the pairs that the triplets name are computed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import functions

from spark_bovw.common.arrays import Integers
from spark_bovw.common.storage import Location
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.stages.job import Job
from spark_bovw.store.blocks import Block, places_of
from spark_bovw.store.encodings import Part, read_channel
from spark_bovw.store.stage_folders import Json, StageFolder

_BLOCK_VALUES = 1 << 25  # of one channel's encodings, along one side of a block


def depends_on(job: Job) -> object:
    settings, options = job.settings, job.settings.weights
    triplets = job.solver == "scalable" and options.method != "equal" and options.triplets
    kernels = [kernel.plain() for kernel in settings.kernels_by_channel.values()]
    return job.solver, triplets, kernels, settings.kernels.plain()


def run(job: Job, folder: StageFolder) -> Json:
    settings = job.settings
    size = min(settings.kernels.block_size, _BLOCK_VALUES // max(settings.lengths.values()))
    blocks = np.array_split(job.pool, -(-len(job.pool) // size))
    pairs = None
    if job.solver == "scalable":
        pairs = np.unique(np.vstack([job.triplet_pairs(repeat) for repeat in job.repeats]), axis=0)
    sides = [job.encodings(rows) for rows in blocks]
    task = _Task(folder.location, settings.kernels_by_channel, sides, pairs)
    counts = job.cluster.map(task, _joined(job, blocks))
    return {"blocks": sum(map(bool, counts)), "pairs": sum(counts)}


def _joined(job: Job, blocks: Sequence[Integers]) -> list[tuple[int, int]]:
    """The row and column of each block that is needed.

    They are collected, as Spark would run the tasks after a shuffle on the one host that made it.
    """
    compared = [job.compared(repeat) for repeat in job.repeats]
    repeats = [
        sum(int(np.isin(b, rows).any()) << n for n, rows in enumerate(compared)) for b in blocks
    ]
    count, session = len(blocks), job.cluster.session
    of_block = functions.array(*map(functions.lit, repeats))[functions.col("id")]
    side = session.range(count, numPartitions=1).withColumn("repeats", of_block)
    rows, columns = side.toDF("row", "row_repeats"), side.toDF("column", "column_repeats")
    shared = rows.row_repeats.bitwiseAND(columns.column_repeats) != 0
    joined = rows.join(columns, (rows.row <= columns.column) & shared).select("row", "column")
    return sorted((found.row, found.column) for found in joined.collect())


@dataclass(frozen=True)
class _Task:
    folder: Location
    kernels: Mapping[str, Kernel]
    sides: Sequence[list[Part]]
    pairs: Integers | None

    def __call__(self, block: tuple[int, int]) -> int:
        """Write one block, unless it has no pairs, and give their number."""
        row, column = block
        down, across = self.sides[row], self.sides[column]
        rows, columns = (np.concatenate([part.rows for part in side]) for side in (down, across))
        places = None if self.pairs is None else places_of(rows, columns, self.pairs)[1]
        if places is not None and not len(places):
            return 0
        values = {}
        for name, kernel in self.kernels.items():
            left = kernel.prepare(read_channel(down, name))
            right = left if across is down else kernel.prepare(read_channel(across, name))
            if places is None:
                values[name] = kernel.block(left, right)
            else:
                values[name] = kernel.pairs(left, right, *np.divmod(places, len(columns)))
        row_ids, column_ids = ([i for p in side for i in p.image_ids()] for side in (down, across))
        file = self.folder / f"block-{row:04}-{column:04}.parquet"
        Block(row_ids, column_ids, values, places).write(file)
        return len(rows) * len(columns) if places is None else len(places)

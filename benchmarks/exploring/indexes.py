"""Scene-15's index under each preset. It is kept, so that the parts share it."""

from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.support.commands import spark_bovw, train
from benchmarks.support.data import NETWORKS, SCENES, WORK
from benchmarks.support.experiment import SPLITS
from spark_bovw.common.types import Integers
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Sample, segments_of
from spark_bovw.learning.splitting import ranks_in_class
from spark_bovw.storage.location import Location
from spark_bovw.train.opening import open_finished

PRESETS = ("default", "network-fast")
PAGE = "benchmarks.md"


def indexed(images: Path, out: Path, preset: str) -> Snapshot:
    spark_bovw("index", images=images, out=out, config=preset)
    return open_finished(Location.parse(out))


@cache
def scenes(preset: str) -> tuple[Snapshot, Sample]:
    """A network has no dictionary, so the run that measured its accuracy serves."""
    if preset in NETWORKS:
        run = WORK / f"{preset}-{SCENES.name}"
        train(SCENES, preset, run, f"split.repeats={SPLITS}")
        index = open_finished(Location.parse(run))
    else:
        index = indexed(SCENES.folder, WORK / f"index-{preset}", preset)
    (segment,) = segments_of(index)
    return index, segment.whole().pictures()


def classes_of(images: pa.Table) -> Integers:
    folders = [name.partition("/")[0] for name in images["image_id"].to_pylist()]
    return np.unique(folders, return_inverse=True)[1]


def training_rows(labels: Integers, seed: int) -> Integers:
    """The usual number of each class."""
    ranks = ranks_in_class(labels, np.random.default_rng(seed).random(len(labels)))
    return np.flatnonzero(ranks < SCENES.train_per_class)

"""Estimating a job's time and storage in advance, and refusing one that will not fit on disk.

Reading and describing are timed on a few of the archive's own images. The rest is counted in
operations, at rates typical of one current core. Expect to be right within a factor of two.
"""

import shutil
import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_bovw.common.console import log
from spark_bovw.config.settings import Settings
from spark_bovw.engine import Engine
from spark_bovw.errors import InputError
from spark_bovw.index.describer import Describer
from spark_bovw.learning.vectors import DIMENSIONS
from spark_bovw.storage.location import Location

TIMED_IMAGES = 4
# Multiply-adds a second:
_BYTE_RATE = 1.5e11
FLOAT_RATE = 2e10


class Cost(NamedTuple):
    seconds: float
    storage: float


def announce(engine: Engine, out: Location, *costs: Cost) -> None:
    seconds, storage = map(sum, zip(*costs, strict=True))
    log.info("estimate: %s core-hours, %s of storage", _rounded(seconds / 3600), gigabytes(storage))
    engine.expect_work(seconds)
    if out.scheme:
        return
    free = shutil.disk_usage(out.path).free
    if storage > free:
        raise InputError(
            f"the job needs about {gigabytes(storage)}, and {out} has {gigabytes(free)} "
            "free; choose another --out, shorter encodings or ingest.limit"
        )


def of_describing(settings: Settings, describer: Describer, examples: pa.Table, count: int) -> Cost:
    """Estimate the cost of describing `count` images like the examples."""
    times = [(time.perf_counter(), time.process_time())]  # A network may use several cores.
    for features in describer(settings.channels, examples):  # noqa: B007 - The last is used below.
        times.append((time.perf_counter(), time.process_time()))
    spans = np.diff(times, axis=0).max(axis=1)
    describing = float(np.median(spans[-3:]))  # The first includes compiling.
    encoding = sum(
        features[c.descriptor].values.size
        * c.words
        / (_BYTE_RATE if settings.searches_bytes(name) else FLOAT_RATE)
        for name, c in settings.only(settings.learners).channels.items()
    )
    # A value takes two bytes, or about one in a compressed histogram. The vector is stored twice.
    stored = 6 * DIMENSIONS + sum(
        length if settings.channels[name].encoder.is_histogram else 2 * length
        for name, length in settings.lengths.items()
    )
    if settings.extract.keep == "all":
        stored += sum(each.values.nbytes for each in features.values())
    sampled = min(count, settings.extract.images)
    sample = sum(
        min(settings.extract.sample_size, sampled * len(each))
        * each.values.shape[1]
        * each.values.itemsize
        for each in features.values()
    )
    return Cost(count * (describing + encoding), count * stored + sample)


def _rounded(value: float) -> str:
    if 0 < value < 0.01:
        return "under 0.01"
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def gigabytes(size: float) -> str:
    return f"{_rounded(size / 1e9)} GB"

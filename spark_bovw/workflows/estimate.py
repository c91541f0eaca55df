"""What a job will cost, said before it is spent; and a refusal of what cannot fit.

Reading and describing are timed on a few of the archive's own images. The rest is counted in
operations, at rates typical of one current core. Expect to be right within a factor of two.
"""

import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from spark_bovw.common import machine
from spark_bovw.common.console import log
from spark_bovw.common.storage import Location
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.vectors import DIMENSIONS
from spark_bovw.stages.kernels import SAMPLE_IMAGES
from spark_bovw.store.describer import Describer
from spark_bovw.store.inventory import Inventory

_TIMED_IMAGES = 4
_BYTE_RATE, _FLOAT_RATE, _KERNEL_RATE = 1.5e11, 2e10, 3e10  # multiply-adds a second
_FEATURE_RATE = 5e8  # features expanded a second
_LARGEST_MODEL = 2e9  # It is broadcast, and every Python worker holds a copy.


class Cost(NamedTuple):
    seconds: float
    storage: float


def announce(out: Location, *costs: Cost) -> None:
    seconds, storage = map(sum, zip(*costs, strict=True))
    log.info(
        "estimate: %s core-hours, %s of storage", _rounded(seconds / 3600), _gigabytes(storage)
    )
    if (free := machine.free_space(out)) is not None and storage > free:
        raise InputError(
            f"the job needs about {_gigabytes(storage)}, and {out} has {_gigabytes(free)} "
            "free; choose another --out, shorter encodings or ingest.limit"
        )


def of_describing(settings: Settings, describer: Describer, examples: pa.Table, count: int) -> Cost:
    """For `count` images like the examples."""
    times = [(time.perf_counter(), time.process_time())]  # A network may use several cores.
    for features in describer(settings.channels, examples[:_TIMED_IMAGES]):  # noqa: B007 - The last one serves below.
        times.append((time.perf_counter(), time.process_time()))
    spans = np.diff(times, axis=0).max(axis=1)
    describing = float(np.median(spans[-3:]))  # The first includes compiling.
    encoding = sum(
        features[c.descriptor].values.size
        * c.words
        / (_BYTE_RATE if settings.searches_bytes(name) else _FLOAT_RATE)
        for name, c in settings.only(settings.learners).channels.items()
    )
    # Two bytes a value, of which a histogram's compress to about half; and the vector, twice.
    stored = 6 * DIMENSIONS + sum(
        n * (2 - settings.channels[c].encoder.is_histogram) for c, n in settings.lengths.items()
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


def of_training(settings: Settings, images: Inventory) -> Cost:
    """Also names the solver, and refuses one that the driver's memory cannot hold."""
    training, tests, repeats = images.training_count(), images.test_count(), len(images.repeats)
    options, solver, classes = (
        settings.classifier,
        settings.solver_for(training),
        len(images.classes),
    )
    log.info("solver: %s, for %s training images", solver, f"{training:,}")
    compared = training if solver == "exact" else min(training, SAMPLE_IMAGES)
    pool, length = min(repeats * compared, training + tests), sum(settings.lengths.values())
    if solver == "exact":
        _check_memory(settings, training)
        pairs = pool**2 / 2
        seconds = (pairs + repeats * training * tests) * length / _KERNEL_RATE
        model = exact_svm.model_bytes(settings, options, training, classes)
    else:
        if options.scheme == "one_vs_one":
            log.warning("the scalable solver is one-vs-rest, so classifier.scheme does not apply")
        pairs = min(pool**2 / 2, 2 * repeats * settings.weights.needed)
        per_pass = feature_count(settings) * (1 / _FEATURE_RATE + 2 * classes / _FLOAT_RATE)
        seconds = repeats * (training * options.max_rounds + tests) * per_pass
        model = 4 * classes * feature_count(settings)
    if model > _LARGEST_MODEL:
        raise InputError(
            f"a model of {classes:,} classes would take {_gigabytes(model)}, and the limit is "
            f"{_gigabytes(_LARGEST_MODEL)}; use shorter encodings, such as the default preset's"
        )
    return Cost(
        seconds, 2 * pool * length + 4 * len(settings.channels) * pairs + (repeats + 1) * model
    )


def _check_memory(settings: Settings, count: int) -> None:
    if (needed := exact_svm.memory_needed(count)) > machine.memory():
        remedy = settings.obstacle_to_scaling or "set classifier.solver=scalable"
        raise InputError(
            f"the exact solver needs {_gigabytes(needed)} of memory for {count:,} training images, "
            f"and the driver has {_gigabytes(machine.memory())}; {remedy}"
        )


def _rounded(value: float) -> str:
    if 0 < value < 0.01:
        return "under 0.01"
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def _gigabytes(size: float) -> str:
    return f"{_rounded(size / 1e9)} GB"

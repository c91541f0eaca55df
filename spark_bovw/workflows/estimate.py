"""What a run will cost, said before it is spent; and a refusal of what cannot fit.

Reading and describing are timed on a few of the archive's own images. The rest is counted in
operations, at rates typical of one current core. Expect to be right within a factor of two.
"""

import time

import numpy as np

from spark_bovw.common import machine
from spark_bovw.common.console import log
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.encoding import ImageFeatures
from spark_bovw.stages.job import Job

_TIMED_IMAGES = 4
_BYTE_RATE, _FLOAT_RATE, _KERNEL_RATE = 1.5e11, 2e10, 3e10  # multiply-adds a second
_FEATURE_RATE = 5e8  # features expanded a second
_LARGEST_MODEL = 2e9  # It is broadcast, and every Python worker holds a copy.


def announce(job: Job) -> None:
    count, options = len(job.inventory.training(0)), job.settings.classifier
    log.info("solver: %s, for %s training images", job.solver, f"{count:,}")
    if job.solver == "scalable" and options.scheme == "one_vs_one":
        log.warning("the scalable solver is one-vs-rest, so classifier.scheme does not apply")
    _check_memory(job)
    seconds, described = _time_describing(job)
    hours = (
        len(job.inventory) * (seconds + _encoding_seconds(job, described)) + _training_seconds(job)
    ) / 3600
    storage = _storage(job, described)
    log.info("estimate: %s core-hours, %s of storage", _rounded(hours), _gigabytes(storage))
    _check_space(job, storage)


def _check_memory(job: Job) -> None:
    count, classes = len(job.inventory.training(0)), len(job.inventory.classes)
    if job.solver == "exact" and (needed := exact_svm.memory_needed(count)) > machine.memory():
        remedy = job.settings.obstacle_to_scaling or "set classifier.solver=scalable"
        raise InputError(
            f"the exact solver needs {_gigabytes(needed)} of memory for {count:,} training images, "
            f"and the driver has {_gigabytes(machine.memory())}; {remedy}"
        )
    if (size := _model_bytes(job)) > _LARGEST_MODEL:
        raise InputError(
            f"a model of {classes:,} classes would take {_gigabytes(size)}, and the limit is "
            f"{_gigabytes(_LARGEST_MODEL)}; use shorter encodings, such as the default preset's"
        )


def _check_space(job: Job, storage: float) -> None:
    free = machine.free_space(job.out)
    kept = sum(sum(folder.files().values()) for folder in job.folders.values())
    if free is not None and storage - kept > free:
        raise InputError(
            f"the run needs about {_gigabytes(storage)}, and {job.out} has {_gigabytes(free)} "
            "free; choose another --out, shorter encodings or ingest.limit"
        )


def _time_describing(job: Job) -> tuple[float, ImageFeatures]:
    entries = job.inventory.entries(job.inventory.training(0)[:_TIMED_IMAGES])
    times, images = [time.perf_counter()], []
    for described in job.describer(entries):
        times.append(time.perf_counter())
        images.append(described)
    return float(np.median(np.diff(times)[1:])), images[-1]  # The first includes compiling.


def _encoding_seconds(job: Job, described: ImageFeatures) -> float:
    return sum(
        described[c.descriptor].values.size * c.words / (_BYTE_RATE if c.on_bytes else _FLOAT_RATE)
        for c in job.settings.channels.values()
        if c.encoder.learns != "nothing"
    )


def _training_seconds(job: Job) -> float:
    inventory, settings = job.inventory, job.settings
    training, tests = len(inventory.training(0)), len(inventory.test(0))
    if job.solver == "exact":
        pairs = len(job.pool) ** 2 / 2 + inventory.repeats * training * tests
        return pairs * sum(settings.lengths.values()) / _KERNEL_RATE
    per_pass = feature_count(settings) * (
        1 / _FEATURE_RATE + 2 * len(inventory.classes) / _FLOAT_RATE
    )
    return inventory.repeats * (training * settings.classifier.max_rounds + tests) * per_pass


def _model_bytes(job: Job) -> float:
    classes = len(job.inventory.classes)
    if job.solver == "scalable":
        return 4 * classes * feature_count(job.settings)
    return exact_svm.model_bytes(
        job.settings, job.settings.classifier, len(job.compared(0)), classes
    )


def _storage(job: Job, described: ImageFeatures) -> float:
    settings = job.settings
    # Two bytes a value, of which a histogram's compress to about half.
    per_image = sum(
        n * (2 - settings.channels[c].encoder.is_histogram) for c, n in settings.lengths.items()
    )
    if settings.extract.keep == "all":
        per_image += sum(features.values.nbytes for features in described.values())
    sampled = min(len(job.inventory.training(0)), settings.extract.images)
    sample = sum(
        min(settings.extract.sample_size, sampled * len(features)) * features.values.shape[1]
        for features in described.values()
    )
    repeats = job.inventory.repeats
    pairs = min(len(job.pool) ** 2, repeats * len(job.compared(0)) ** 2) / 2
    if job.solver == "scalable":
        pairs = min(pairs, 2 * repeats * settings.weights.triplets)
    blocks = 4 * len(settings.channels) * pairs
    return len(job.inventory) * per_image + sample + blocks + (repeats + 1) * _model_bytes(job)


def _rounded(value: float) -> str:
    if 0 < value < 0.01:
        return "under 0.01"
    return np.format_float_positional(value, 2, fractional=False, trim="-")


def _gigabytes(size: float) -> str:
    return f"{_rounded(size / 1e9)} GB"

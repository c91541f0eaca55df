"""Many splits of one run's encodings, from kernel matrices that are computed only once.

The Spark stages run as far as `encode`. The rest uses the product's own functions in this process.
"""

import os
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.support.data import DataSet
from spark_bovw.cluster.executors import Cluster
from spark_bovw.common.arrays import Floats, Integers
from spark_bovw.common.options import candidates
from spark_bovw.common.randomness import shuffle_keys
from spark_bovw.common.storage import Location
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.fusion import opa
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.splitting import SplitOptions, draw_training
from spark_bovw.stages.job import Job
from spark_bovw.store.encodings import read_channel
from spark_bovw.workflows.train import run_stages

SPLITS = 10
_STRIP = 512  # rows of a matrix at a time


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    mean_class_accuracy: float
    weights: dict[str, float]
    opa_seconds: float


def encoded(
    data: DataSet, config: str, out: Path, overrides: Mapping[str, Any], master: str | None = None
) -> Job:
    settings = load_settings(config, {"split.train_per_class": data.train_per_class, **overrides})
    job = Job(Location.parse(data.folder), Location.parse(out), settings, Cluster(master))
    run_stages(job, last="encode")
    return job


def matrix(job: Job, channel: str) -> Floats:
    """One channel's kernel between all images."""
    kernel, count = job.settings.channels[channel].kernel, len(job.inventory)
    rows = kernel.prepare(read_channel(job.encodings(np.arange(count)), channel))
    whole = np.empty((count, count), np.float32)

    def fill(start: int) -> None:
        strip = kernel.block(rows[start : start + _STRIP], rows[start:])
        whole[start : start + _STRIP, start:], whole[start:, start : start + _STRIP] = (
            strip,
            strip.T,
        )

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(0, count, _STRIP)))
    return whole


def training_sets(job: Job, per_class: int, count: int = SPLITS) -> Iterator[Integers]:
    """The splits that `run` draws. Each holds the training images of any smaller `per_class`."""
    units = job.inventory.table["unit"].to_numpy().view(np.uint64)
    options = SplitOptions(train_per_class=per_class)
    for repeat in range(count):
        keys = shuffle_keys(units, job.settings.seed, "split", repeat)
        yield np.flatnonzero(draw_training(job.inventory.labels, keys, options))


def outcomes(
    job: Job,
    matrices: Mapping[str, Floats],
    per_class: int,
    settings: Settings | None = None,
    splits: int = SPLITS,
) -> list[Outcome]:
    """For each split: learn the weights and the SVM, and test on all other images."""
    settings, labels, found = settings or job.settings, job.inventory.labels, []
    (c,) = candidates(settings.classifier.c)
    for repeat, train in enumerate(training_sets(job, per_class, splits)):
        started = time.perf_counter()
        triplets = opa.draw_triplets(
            labels[train], settings.weights.triplets, settings.seed, repeat
        )
        left, right = train[opa.triplet_pairs(triplets)].T
        similarities = np.column_stack([each[left, right] for each in matrices.values()])
        learned = opa.choose_weights(similarities, triplets, 0 * train, settings.weights)
        elapsed = time.perf_counter() - started
        weights = dict(zip(matrices, learned.values.tolist(), strict=True))
        parts = ((name, each[train]) for name, each in matrices.items())
        fused = fuse(parts, weights, (len(train), len(job.inventory)))
        gram = fused.take(train, axis=1)
        dual = exact_svm.fit(gram, labels[train], c, settings.classifier)
        truth = np.delete(labels, train)
        predicted = dual.margins(np.delete(fused, train, axis=1).T).argmax(axis=1)
        figures = float(np.mean(truth == predicted)), mean_class_accuracy(truth, predicted)
        found.append(Outcome(*figures, weights, elapsed))
    return found

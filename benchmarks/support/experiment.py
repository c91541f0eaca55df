"""Many splits of one run's encodings, from kernel matrices that are computed only once.

The stages run as far as `encode`. The rest uses the product's own functions in this process.
"""

import os
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from benchmarks.support.commands import fresh
from benchmarks.support.data import DataSet
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.engine.checkpoints import Stages
from spark_bovw.engine.choice import choose_engine
from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.fusion import opa
from spark_bovw.learning.kernels.base import fuse
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.networks.preparation import with_weights
from spark_bovw.storage.location import Location
from spark_bovw.train.job import RunRequest, run_stages
from spark_bovw.train.opening import open_index
from spark_bovw.train.runs import INVENTORY

SPLITS = 10
_STRIP = 512  # rows of a matrix at a time


@dataclass(frozen=True)
class Job:
    data: DataSet
    settings: Settings
    stages: Stages

    @cached_property
    def index(self) -> Snapshot:
        return open_index(self.stages.root.parent)

    @cached_property
    def images(self) -> pa.Table:
        """The labelled ones, by `image_id`."""
        inventory = (self.stages.root.parent / INVENTORY).read_table()
        return inventory.filter(pc.field("split").is_valid())

    @cached_property
    def labels(self) -> Integers:
        return np.unique(self.images["label"].to_pylist(), return_inverse=True)[1]


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    mean_class_accuracy: float
    weights: dict[str, float]
    opa_seconds: float


def encoded(
    data: DataSet,
    config: str,
    out: Path,
    overrides: Mapping[str, Any],
    master: str | None = None,
    last: str = "encode",
) -> Job:
    settings = load_settings(config, {"split.train_per_class": data.train_per_class, **overrides})
    settings = with_weights(settings)
    request = RunRequest(Location.parse(data.folder), Location.parse(out), settings, last=last)
    return Job(data, settings, run_stages(request, choose_engine(master)))


def matrix(job: Job, channel: str) -> Floats:
    """One channel's kernel between all images."""
    kernel = job.settings.channels[channel].kernel
    count = len(job.images)
    rows = kernel.prepare(job.index.store.read(job.images, [channel])[channel])
    whole = np.empty((count, count), np.float32)

    def fill(start: int) -> None:
        end = start + _STRIP
        strip = kernel.block(rows[start:end], rows[start:])
        whole[start:end, start:] = strip
        whole[start:, start:end] = strip.T

    with threadpool_limits(1), ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, range(0, count, _STRIP)))
    return whole


@cache
def training_sets(data: DataSet, per_class: int) -> list[Integers]:
    """The splits that `run` draws."""
    split = {"split.train_per_class": per_class, "split.repeats": SPLITS}
    bits = encoded(data, "fast", fresh("splits"), split, last="ingest").images["trains"].to_numpy()
    return [np.flatnonzero(bits >> repeat & 1) for repeat in range(SPLITS)]


def outcomes(
    job: Job,
    matrices: Mapping[str, Floats],
    per_class: int,
    settings: Settings | None = None,
    splits: int = SPLITS,
) -> list[Outcome]:
    """For each split: learn the weights and the SVM, and test on all other images."""
    settings = settings or job.settings
    labels = job.labels
    found = []
    (c,) = settings.classifier.choices_of_c()
    for repeat, train in enumerate(training_sets(job.data, per_class)[:splits]):
        started = time.perf_counter()
        triplets = opa.draw_triplets(
            labels[train], settings.weights.triplets, settings.seed, repeat
        )
        left, right = train[opa.triplet_pairs(triplets)].T
        similarities = np.column_stack([each[left, right] for each in matrices.values()])
        one_fold = np.zeros_like(train)
        learned = opa.choose_weights(similarities, triplets, one_fold, settings.weights)
        elapsed = time.perf_counter() - started
        weights = dict(zip(matrices, learned.values.tolist(), strict=True))
        parts = ((name, each[train]) for name, each in matrices.items())
        fused = fuse(parts, weights, (len(train), len(labels)))
        gram = fused.take(train, axis=1)
        dual = exact_svm.fit(gram, labels[train], c, settings.classifier)
        truth = np.delete(labels, train)
        predicted = dual.margins(np.delete(fused, train, axis=1).T).argmax(axis=1)
        figures = float(np.mean(truth == predicted)), mean_class_accuracy(truth, predicted)
        found.append(Outcome(*figures, weights, elapsed))
    return found

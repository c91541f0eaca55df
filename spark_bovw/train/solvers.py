"""Giving one repeat's training images to the exact solver, or to the scalable one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from threadpoolctl import threadpool_limits

from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.common.arrow import mask_of
from spark_bovw.common.console import log
from spark_bovw.common.types import Array
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.learning.classifiers import exact_svm, scalable_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.feature_map import FeatureMap, feature_count
from spark_bovw.learning.classifiers.feature_matrix import feature_matrix
from spark_bovw.learning.classifiers.hinge import TrainingBatch
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.partitions import Partitions
from spark_bovw.train.trainer import Training

Weights = Mapping[str, float]

_MOST_FOLDS = 5
_BATCH_VALUES = 1 << 25
_MOST_BATCH_IMAGES = 2048
_LOADED = ("image_id", "hash", "label", "labels", "unit", "chunk")


@dataclass(frozen=True)
class Solved:
    classifier: Classifier
    held_out: HeldOut
    """Its rows are those of the kernel sample."""
    rounds: int = 0
    """The scalable solver's passes over the images."""


def solve(training: Training, targets: Array, repeat: int, weights: Weights) -> Solved:
    """`targets` are those of the kernel sample."""
    if training.settings.solver_for(training.images.training_count()) == "exact":
        return _exact(training, targets, repeat, weights)
    with training.stages.engine.scope():
        return _scalable(training, repeat, weights)


def _exact(training: Training, targets: Array, repeat: int, weights: Weights) -> Solved:
    sample = training.sample
    settings = training.settings
    options = settings.classifier
    rows = sample.rows(repeat)
    # Only the first repeat's model is kept. Others are calibrated only if their metrics need it.
    is_judged = settings.decision.is_stated or options.class_weight != "none" or targets.ndim == 2
    solution = exact_svm.solve(
        sample.blocks().fuse(rows, weights),
        targets[rows],
        sample.folds(repeat, options.folds),
        options,
        calibrate=repeat == 0 or is_judged,
    )
    batches = sample.batches(rows, [name for name in weights if weights[name]])
    classifier = exact_svm.assemble(solution, settings.kernels_by_channel, weights, batches)
    return Solved(classifier, solution.held_out._replace(rows=rows[solution.held_out.rows]))


def _scalable(training: Training, repeat: int, weights: Weights) -> Solved:
    images = training.images
    settings = training.settings
    sample = training.sample
    channels = [name for name in weights if weights[name]]
    few = sample.thin(sample.rows(repeat), scalable_svm.sample_size(feature_count(settings)))
    kernels = cast("dict[str, AdditiveKernel]", settings.kernels_by_channel)
    count = images.training_count(repeat)
    # The driver's products are too short to gain from threads, which would spin as tasks run.
    with threadpool_limits(1):
        space = scalable_svm.FeatureSpace.fit(kernels, weights, sample.read(few, channels))
        batches = _batches(training, repeat, space.maps)
        classifier, held_out, convergence = scalable_svm.train(
            batches, space, images.class_sizes(repeat), settings.classifier, count
        )
    if not convergence.has_converged:
        log.warning(
            "the scalable solver stopped at classifier.max_rounds = %d, when its next step "
            "promised %.2g%% less loss; more rounds may be more accurate",
            settings.classifier.max_rounds,
            100 * convergence.shortfall,
        )
    return Solved(classifier, held_out, convergence.rounds)


def _batches(
    training: Training, repeat: int, maps: Mapping[str, FeatureMap]
) -> Partitions[TrainingBatch]:
    """Load the training images in batches of whole chunks, which do not depend on the engine.

    Each batch gives a whole gradient in each round, so they are as large as memory allows.
    """
    length = sum(training.settings.lengths[name] for name in maps)
    size = min(max(_BATCH_VALUES // length, CHUNK_IMAGES), _MOST_BATCH_IMAGES)
    rows = training.images.rows_in("trains", repeat).select(*_LOADED)
    chunks = rows.group_by("chunk", images="count(*)")
    images_before = "sum(images) OVER (ORDER BY chunk) - images"
    chunks = chunks.select("chunk", batch=f"CAST(floor(({images_before}) / {size}) AS bigint)")
    rows = rows.join(chunks, "chunk").cache()
    count = math.ceil(training.images.training_count(repeat) / size)
    shared = rows.in_ranges(rows.engine.task_count(count, per_core=1), "batch")
    return rows.engine.read_once(shared, "batch", _loader(training, repeat, maps, size))


@dataclass(frozen=True, kw_only=True)
class _BatchLoader:
    """Reads a batch of training images, in a task."""

    store: EncodingStore
    maps: Mapping[str, FeatureMap]
    most_images: int
    classes: Sequence[str]
    are_tags: bool
    held_out_units: set[str]
    sample_rows: Mapping[str, int]
    """The row in the kernel sample of each held-out image whose margins the driver collects."""

    def __call__(self, batch: pa.Table) -> Iterator[TrainingBatch]:
        batch = batch.sort_by([(name, "ascending") for name in ("chunk", "hash", "image_id")])
        for start in range(0, len(batch), self.most_images):  # Copies can make a chunk any length.
            rows = batch[start : start + self.most_images]
            units = rows["unit"].to_pylist()
            names = rows["image_id"].to_pylist()
            yield TrainingBatch(
                features={
                    name: feature_matrix(each, self.store.read(rows, [name])[name])
                    for name, each in self.maps.items()
                },
                targets=self._targets(rows),
                held_out=np.array([unit in self.held_out_units for unit in units]),
                rows=np.array([self.sample_rows.get(name, -1) for name in names]),
            )

    def _targets(self, rows: pa.Table) -> Array:
        if self.are_tags:
            return mask_of(rows["labels"].cast(pa.list_(pa.string())), self.classes)
        return np.array(pc.index_in(rows["label"], pa.array(self.classes)), np.int64)


def _loader(
    training: Training, repeat: int, maps: Mapping[str, FeatureMap], size: int
) -> _BatchLoader:
    """A fifth of the training images is held out at first, but no more than half the sample."""
    images = training.images
    sample = training.sample
    rows = sample.rows(repeat)
    folds = max(2, round(_MOST_FOLDS * len(rows) / images.training_count(repeat)))
    held_out = rows[sample.folds(repeat, folds) == 0]
    return _BatchLoader(
        store=training.index.store,
        maps=maps,
        most_images=size + CHUNK_IMAGES,
        classes=images.classes,
        are_tags=images.has_tags,
        held_out_units=set(sample.column("unit", held_out)),
        sample_rows=dict(zip(sample.column("image_id", held_out), held_out.tolist(), strict=True)),
    )

"""weights and train: the channels' weights, and an SVM on the fused kernel, for each repeat."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import CHUNK_IMAGES
from spark_bovw.common.arrow import mask_of
from spark_bovw.common.console import log
from spark_bovw.common.randomness import content_hash
from spark_bovw.common.types import Array
from spark_bovw.config.settings import Settings
from spark_bovw.index.encodings import EncodingStore
from spark_bovw.index.folder import Snapshot
from spark_bovw.learning.classifiers import exact_svm, scalable_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES, Evidence
from spark_bovw.learning.fusion.opa import choose_weights
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train import suspects
from spark_bovw.train.kernel_sample import KernelSample, Training
from spark_bovw.train.models import save_model
from spark_bovw.train.runs import SUSPECTS, model_folder
from spark_bovw.train.stage_records import RepeatModel, RepeatWeights, Trained, Weighed
from spark_bovw.train.strangers import with_strangers
from spark_bovw.train.training_set import training_set_of

Weights = Mapping[str, float]

_MOST_FOLDS = 5
_TRAINING = ("image_id", "hash", "label", "labels", "unit", "chunk")


def learn_weights(training: Training) -> Weighed:
    sample, options, found = training.sample, training.settings.weights, []
    blocks, fold_count = sample.blocks(), training.settings.classifier.folds
    for repeat in training.images.repeats:
        similarities = blocks.look_up(sample.triplet_pairs(repeat, options), sample.channels)
        triplets = sample.triplets(repeat, options)
        learned = choose_weights(similarities, triplets, sample.folds(repeat, fold_count), options)
        weights = dict(zip(sample.channels, learned.values.tolist(), strict=True))
        found.append(RepeatWeights(weights, learned.aggressiveness))
        if repeat == 0:
            path = dict(zip(sample.channels, learned.path.T.round(4).tolist(), strict=True))
            first = Weighed(triplets=len(triplets), path=path)
    return replace(first, repeats=found)


def fit_models(
    training: Training, weighed: Weighed, archive: Snapshot | None, out: Location, folder: Location
) -> Trained:
    """Fit and save each repeat's model.

    `weighed` is the manifest of `weights`, and `archive` the index that `--index` leads to.
    """
    images, index, sample, settings = training
    solver = settings.solver_for(images.training_count())
    trained = Trained(solver=solver, repeats=[])
    repeats = []
    targets = sample.targets(images.classes if images.has_tags else None)
    for repeat in images.repeats:
        rounds, weights = 0, weighed.repeats[repeat].weights
        if solver == "exact":
            classifier, held_out = _exact(sample, targets, repeat, weights, settings)
        else:
            with images.accepted().engine.scope():
                classifier, held_out, rounds = _scalable(training, repeat, weights)
        predictor = Predictor(index.codebooks, classifier, tuple(images.classes))
        evidence = partial(_evidence, predictor, sample, repeat, are_tags=images.has_tags)
        predictor = predictor.completed(targets, held_out, evidence, settings.decision)
        if archive:
            predictor = with_strangers(predictor, training, archive)
        if repeat == 0:
            predictor = predictor.trained_on(training_set_of(images.table, images.training_count()))
        save_model(predictor, model_folder(folder, repeat))
        repeats.append(RepeatModel(predictor.model_id, classifier.c, rounds))
        if repeat == 0 and not images.has_tags:
            (folder / SUSPECTS).write(data := suspects.run(training, predictor, held_out, out))
            assert predictor.rule
            trained = replace(
                trained,
                suspects=content_hash(data),
                shortfalls=list(predictor.rule.shortfalls),
                strangers=float(predictor.strangers.share) if predictor.strangers else None,
            )
    return replace(trained, repeats=repeats)


def _evidence(
    predictor: Predictor, sample: KernelSample, repeat: int, *, are_tags: bool
) -> Evidence:
    rows = sample.thin(sample.rows(repeat), EVIDENCE_IMAGES)
    found = np.vstack([*map(predictor.summaries, sample.batches(rows, predictor.channels))])
    return Evidence(rows, found, sample.labels[rows] * (not are_tags), sample.column("unit", rows))


def _exact(
    sample: KernelSample, targets: Array, repeat: int, weights: Weights, settings: Settings
) -> tuple[Classifier, HeldOut]:
    rows, options = sample.rows(repeat), settings.classifier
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
    return classifier, solution.held_out._replace(rows=rows[solution.held_out.rows])


def _scalable(training: Training, repeat: int, weights: Weights) -> tuple[Classifier, HeldOut, int]:
    images, index, sample, settings = training
    rows, channels = sample.rows(repeat), [name for name in weights if weights[name]]
    # A fifth of the training images is held out at first, but no more than half the sample.
    folds = max(2, round(_MOST_FOLDS * len(rows) / images.training_count(repeat)))
    held_out = rows[sample.folds(repeat, folds) == 0]
    numbers = dict(zip(sample.column("image_id", held_out), held_out.tolist(), strict=True))
    units = {*sample.column("unit", held_out)}
    load = _Loader(index.store, channels, images.classes, images.has_tags, units, numbers)
    table = images.rows_in("trains", repeat).select(*_TRAINING)
    tasks = table.engine.task_count(images.ingested.placement.chunks, per_core=1)
    few = sample.thin(rows, scalable_svm.sample_size(feature_count(settings)))
    classifier, judged, progress = scalable_svm.train(
        table.engine.read_once(table.in_ranges(tasks, "chunk"), "chunk", load),
        sample.read(few, channels),
        images.class_sizes(repeat),
        cast("dict[str, AdditiveKernel]", settings.kernels_by_channel),
        weights,
        settings.classifier,
        images.training_count(repeat),
    )
    if not progress.has_converged:
        log.warning(
            "the scalable solver stopped at classifier.max_rounds = %d, when its next step "
            "promised %.2g%% less loss; more rounds may be more accurate",
            settings.classifier.max_rounds,
            100 * progress.shortfall,
        )
    return classifier, judged, progress.rounds


@dataclass(frozen=True)
class _Loader:
    store: EncodingStore
    channels: Sequence[str]
    classes: Sequence[str]
    are_tags: bool
    held_out_units: set[str]
    scored_rows: Mapping[str, int]

    def __call__(self, chunk: pa.Table) -> Iterator[scalable_svm.TrainingBatch]:
        chunk = chunk.sort_by([("hash", "ascending"), ("image_id", "ascending")])
        for start in range(0, len(chunk), CHUNK_IMAGES):  # Copies make a chunk longer.
            rows = chunk[start : start + CHUNK_IMAGES]
            if self.are_tags:
                targets: Array = mask_of(rows["labels"].cast(pa.list_(pa.string())), self.classes)
            else:
                targets = np.array(pc.index_in(rows["label"], pa.array(self.classes)), np.int64)
            yield scalable_svm.TrainingBatch(
                self.store.read(rows, self.channels),
                targets,
                np.array([unit in self.held_out_units for unit in rows["unit"].to_pylist()]),
                np.array([self.scored_rows.get(name, -1) for name in rows["image_id"].to_pylist()]),
            )

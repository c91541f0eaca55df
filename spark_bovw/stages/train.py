"""train: an SVM on the fused kernel, for each repeat."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from spark_bovw.common.arrays import Integers, Mask
from spark_bovw.learning.classifiers import exact_svm, scalable_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.feature_map import feature_count
from spark_bovw.learning.encoding import stack
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.predictor import Predictor
from spark_bovw.stages.job import Job
from spark_bovw.store.encodings import Part
from spark_bovw.store.models import save_model
from spark_bovw.store.stage_folders import Json, StageFolder

_LEAST_FOLDS, _MOST_HELD_OUT = 5, 4096


def depends_on(job: Job) -> object:
    return job.settings.classifier.plain("solver", "exact_limit")


def run(job: Job, folder: StageFolder) -> Json:
    repeats = []
    for repeat in job.repeats:
        classifier, rounds = (_exact if job.solver == "exact" else _scalable)(job, repeat)
        predictor = Predictor(job.codebooks, classifier, tuple(job.inventory.classes))
        save_model(predictor, job.model_folder(repeat))
        repeats.append({"model_id": predictor.model_id, "c": classifier.c, "rounds": rounds})
    return {"solver": job.solver, "repeats": repeats}


def _exact(job: Job, repeat: int) -> tuple[Classifier, int]:
    rows, weights = job.inventory.training(repeat), job.weights(repeat)
    solution = exact_svm.solve(
        job.blocks.fuse(rows, weights),
        job.inventory.labels[rows],
        job.folds(rows, repeat),
        job.settings.classifier,
        calibrate=repeat == 0,  # Only the first repeat's model is kept.
    )
    batches = (part.read(weights) for part in job.encodings(rows))
    return exact_svm.assemble(solution, job.settings.kernels_by_channel, weights, batches), 0


def _scalable(job: Job, repeat: int) -> tuple[Classifier, int]:
    inventory, settings, weights = job.inventory, job.settings, job.weights(repeat)
    rows, held_out = inventory.training(repeat), np.zeros(len(inventory), bool)
    held_out[rows] = job.folds(rows, repeat, max(_LEAST_FOLDS, len(rows) // _MOST_HELD_OUT)) == 0
    batches = [(p, inventory.labels[p.rows], held_out[p.rows]) for p in job.encodings(rows)]
    size = scalable_svm.sample_size(feature_count(settings))
    sample = job.encodings(inventory.thin(job.compared(repeat), size))
    return scalable_svm.train(
        job.cluster.shards(batches, partial(_load, [name for name in weights if weights[name]])),
        stack(part.read(weights) for part in sample),
        np.bincount(inventory.labels[rows]),
        cast("dict[str, AdditiveKernel]", settings.kernels_by_channel),
        weights,
        settings.classifier,
    )


def _load(
    channels: Sequence[str], batch: tuple[Part, Integers, Mask]
) -> scalable_svm.TrainingBatch:
    part, labels, held_out = batch
    return scalable_svm.TrainingBatch(part.read(channels), labels, held_out)

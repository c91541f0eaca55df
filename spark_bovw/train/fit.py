"""weights and train: the channels' weights, and an SVM on the fused kernel, for each repeat."""

from collections.abc import Sequence

import numpy as np

from spark_bovw.learning.classifiers.predictors import SvmPredictor, TagPredictor
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES, Evidence, Novelty, summaries
from spark_bovw.learning.fusion.opa import choose_weights
from spark_bovw.storage.location import Location
from spark_bovw.train.models import save_model
from spark_bovw.train.opening import whole_index
from spark_bovw.train.runs import model_folder
from spark_bovw.train.solvers import Solved, solve
from spark_bovw.train.stage_records import RepeatModel, RepeatWeights, Trained, Weighed
from spark_bovw.train.strangers import with_strangers
from spark_bovw.train.suspects import find_suspects, write_suspects
from spark_bovw.train.trainer import Training
from spark_bovw.train.training_set import with_training_images


def learn_weights(training: Training) -> Weighed:
    sample = training.sample
    options = training.settings.weights
    blocks = sample.blocks()
    repeats = []
    for repeat in training.images.repeats:
        similarities = blocks.look_up(sample.triplet_pairs(repeat, options), sample.channels)
        triplets = sample.triplets(repeat, options)
        folds = sample.folds(repeat, training.settings.classifier.folds)
        learned = choose_weights(similarities, triplets, folds, options)
        weights = dict(zip(sample.channels, learned.values.tolist(), strict=True))
        repeats.append(RepeatWeights(weights, learned.aggressiveness))
        if repeat == 0:
            triplet_count = len(triplets)
            path = dict(zip(sample.channels, learned.path.T.round(4).tolist(), strict=True))
    return Weighed(repeats=repeats, triplets=triplet_count, path=path)


def fit_models(training: Training, folder: Location) -> Trained:
    """Fit and save each repeat's model. The first is the run's own, and the others only test."""
    images = training.images
    predictor, solved = _fit(training, 0)
    save_model(with_training_images(predictor, training), model_folder(folder, 0))
    repeats = [RepeatModel(predictor.model_id, predictor.classifier.c, solved.rounds)]
    suspects = None
    if not images.has_tags:
        found = find_suspects(training, predictor, solved.held_out)
        suspects = write_suspects(found, folder, training.out)
    shortfalls = predictor.shortfalls
    strangers = predictor.stranger_share

    for repeat in images.repeats[1:]:
        predictor, solved = _fit(training, repeat)
        save_model(predictor, model_folder(folder, repeat))
        repeats.append(RepeatModel(predictor.model_id, predictor.classifier.c, solved.rounds))
    return Trained(
        solver=training.settings.solver_for(images.training_count()),
        repeats=repeats,
        suspects=suspects,
        shortfalls=shortfalls,
        strangers=strangers,
    )


def _fit(training: Training, repeat: int) -> tuple[SvmPredictor, Solved]:
    images = training.images
    weights = training.stages.manifest("weights", Weighed).repeats[repeat].weights
    targets = training.sample.targets(images.classes if images.has_tags else None)
    solved = solve(training, targets, repeat, weights)
    novelty = None
    if len(solved.held_out.rows):
        evidence = _evidence(training, solved.classifier.channels, repeat)
        novelty = Novelty.fit(evidence, solved.held_out)
    kind = TagPredictor if images.has_tags else SvmPredictor
    predictor = kind.fit(
        training.index.codebooks,
        solved.classifier,
        images.classes,
        targets=targets,
        held_out=solved.held_out,
        novelty=novelty,
    )
    predictor = predictor.under(training.settings.decision)
    if training.indexing.indexer.lender:
        predictor = with_strangers(predictor, training, whole_index(training.index))
    return predictor, solved


def _evidence(training: Training, channels: Sequence[str], repeat: int) -> Evidence:
    sample = training.sample
    recipe = training.index.codebooks.recipe
    rows = sample.thin(sample.rows(repeat), EVIDENCE_IMAGES)
    found = [summaries(recipe, channels, batch) for batch in sample.batches(rows, channels)]
    labels = np.zeros(len(rows), int) if training.images.has_tags else sample.labels[rows]
    return Evidence(rows, np.vstack(found), labels, sample.column("unit", rows))

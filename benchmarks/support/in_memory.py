"""Short cuts for experiments that hold encodings, and would else describe images many times."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from spark_bovw.archive.options import USUAL_LIMITS
from spark_bovw.archive.sources import ImageSource
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.engine.embedded import EmbeddedEngine
from spark_bovw.index.describer import encoded_batches
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.predictors import SvmPredictor
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES, Evidence, Novelty, summaries
from spark_bovw.learning.encoding import Codebooks, stack
from spark_bovw.learning.fusion.opa import choose_weights, draw_triplets, triplet_pairs
from spark_bovw.learning.kernels.base import fuse
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.splitting import draw_folds, thinned
from spark_bovw.train.staging import Staging


def encode(codebooks: Codebooks, images: Iterable[ImageSource]) -> Encodings:
    return stack(encoded_batches(codebooks, images, USUAL_LIMITS))


def fit_codebooks(settings: Settings, images: Iterable[bytes]) -> Codebooks:
    with Staging.below(None) as staging:
        staging.write(zip(images))
        return staging.fit_codebooks(settings, EmbeddedEngine())


def fit_predictor(
    settings: Settings,
    codebooks: Codebooks,
    encodings: Encodings,
    labels: Integers,
    classes: Sequence[str],
    hashes: Sequence[str],
) -> SvmPredictor:
    classifier, held_out = fit_classifier(settings, encodings, labels, hashes)
    rows = thinned(labels, hashes, EVIDENCE_IMAGES, settings.seed)
    found = summaries(codebooks.recipe, classifier.channels, encodings)[rows]
    evidence = Evidence(rows, found, labels[rows], [hashes[row] for row in rows])
    novelty = Novelty.fit(evidence, held_out) if len(held_out.rows) else None
    predictor = SvmPredictor.fit(
        codebooks, classifier, classes, targets=labels, held_out=held_out, novelty=novelty
    )
    return predictor.under(settings.decision)


def fit_classifier(
    settings: Settings, encodings: Encodings, labels: Integers, hashes: Sequence[str]
) -> tuple[Classifier, HeldOut]:
    kernels = settings.kernels_by_channel
    seed = settings.seed

    def matrix(name: str) -> Floats:
        """Computed twice, so that only one channel's is in memory at a time."""
        prepared = kernels[name].prepare(encodings[name])
        return kernels[name].block(prepared, prepared)

    folds = draw_folds(labels, hashes, settings.classifier.folds, seed, 0)
    triplets = draw_triplets(labels, settings.weights.needed, seed, 0)
    look_up = partial(np.take, indices=triplet_pairs(triplets) @ (len(labels), 1))
    similarities = np.column_stack([look_up(matrix(name)) for name in kernels])
    learned = choose_weights(similarities, triplets, folds, settings.weights)
    weights = dict(zip(kernels, learned.values.tolist(), strict=True))
    gram = fuse(((name, matrix(name)) for name in kernels), weights, (len(labels),) * 2)
    solution = exact_svm.solve(gram, labels, folds, settings.classifier, calibrate=True)
    return exact_svm.assemble(solution, kernels, weights, [encodings]), solution.held_out

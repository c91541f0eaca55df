"""The stages' steps on one machine, for images that are already at hand. No Spark, no files."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from spark_bovw.common import machine
from spark_bovw.common.arrays import Floats, Integers
from spark_bovw.common.randomness import generator
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.encoding import Codebooks, stack
from spark_bovw.learning.fusion.opa import choose_weights, draw_triplets, triplet_pairs
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.shards import LocalShards
from spark_bovw.learning.splitting import assign_folds
from spark_bovw.learning.vocabulary.fitting import join, learn_dictionaries, with_idf
from spark_bovw.learning.vocabulary.sampling import sample_image
from spark_bovw.workflows.sources import ImageSource, describe_source, described_batches


def fit_codebooks(settings: Settings, images: Sequence[ImageSource]) -> Codebooks:
    if not images:
        raise InputError("there are no images to learn from")
    recipe, seed, options = settings.recipe, settings.seed, settings.extract
    chosen = generator(seed, "sample").permutation(len(images))[: options.images].tolist()
    quota = options.sample_size // len(chosen)
    described = (describe_source(recipe, images[number], number) for number in chosen)
    sample = join([sample_image(each, quota, seed, str(n)) for n, each in enumerate(described)])
    sizes = {name: len(features) for name, features in sample.items()}
    shards = LocalShards([sample])
    codebooks, _ = learn_dictionaries(recipe, shards, sizes, settings.dictionaries, seed)
    if recipe.needs_idf:
        return with_idf(codebooks, LocalShards(list(described_batches(recipe, images))))
    return codebooks


def encode(codebooks: Codebooks, images: Sequence[ImageSource]) -> Encodings:
    return stack(map(codebooks.encode, described_batches(codebooks.recipe, images)))


def require_exact_solver(settings: Settings, images: int) -> None:
    needed = exact_svm.memory_needed(images)
    if settings.classifier.solver == "scalable" or needed > machine.memory():
        raise InputError(
            f"without Spark the solver is exact, and needs {needed / 1e9:.1f} GB for {images:,} "
            "images; the scalable solver is in spark-bovw run and spark_bovw.ml"
        )


def fit_classifier(settings: Settings, encodings: Encodings, labels: Integers) -> Classifier:
    kernels, seed = settings.kernels_by_channel, settings.seed

    def matrix(name: str) -> Floats:
        """Computed twice, so that only one channel's is in memory at a time."""
        prepared = kernels[name].prepare(encodings[name])
        return kernels[name].block(prepared, prepared)

    units = generator(seed, "folds").permutation(len(labels))
    folds = assign_folds(labels, units, settings.classifier.folds)
    triplets = draw_triplets(labels, settings.weights.triplets, seed, 0)
    look_up = partial(np.take, indices=triplet_pairs(triplets) @ (len(labels), 1))
    similarities = np.column_stack([look_up(matrix(name)) for name in kernels])
    learned = choose_weights(similarities, triplets, folds, settings.weights)
    weights = dict(zip(kernels, learned.values.tolist(), strict=True))
    gram = fuse(((name, matrix(name)) for name in kernels), weights, (len(labels),) * 2)
    solution = exact_svm.solve(gram, labels, folds, settings.classifier, calibrate=True)
    return exact_svm.assemble(solution, kernels, weights, [encodings])

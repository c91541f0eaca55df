"""The stages' steps on one machine, for images that are at hand. No Spark, and no files.

It makes the same seeded choices as `run`, so the same files in the same order give the same model.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from spark_bovw.archive.options import IngestOptions
from spark_bovw.archive.sources import ImageSource, as_list, opened
from spark_bovw.common import machine
from spark_bovw.common.randomness import content_hash, seeded_order
from spark_bovw.common.types import Floats, Integers
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError, UnreadableImageError
from spark_bovw.learning.classifiers import exact_svm
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.decisions.novelty import EVIDENCE_IMAGES, Evidence
from spark_bovw.learning.encoding import Codebooks, ImageFeatures, describe, stack
from spark_bovw.learning.fusion.opa import choose_weights, draw_triplets, triplet_pairs
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Predictor
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.shards import LocalShards
from spark_bovw.learning.splitting import draw_folds, thinned
from spark_bovw.learning.vocabulary.fitting import join, learn_dictionaries, with_idf
from spark_bovw.learning.vocabulary.sampling import sample_image

USUAL_LIMITS = IngestOptions.model_construct()
_BATCH = 64


def hashes_of(images: Sequence[ImageSource], limits: IngestOptions = USUAL_LIMITS) -> list[str]:
    def hash_of(number: int) -> str:
        with opened(images[number], number, limits) as image:
            return content_hash(image if isinstance(image, bytes) else image.tobytes())

    return list(map(hash_of, range(len(images))))


def described(
    recipe: Recipe,
    images: Sequence[ImageSource],
    numbers: Iterable[int],
    limits: IngestOptions,
    only: Collection[str] | None = None,
) -> Iterator[ImageFeatures]:
    for number in numbers:
        with opened(images[number], number, limits) as image:
            features = describe(recipe, image, limits.max_pixels, only)
        yield features


def faults(
    recipe: Recipe, images: Sequence[ImageSource], limits: IngestOptions
) -> dict[int, Exception]:
    """Why each image that cannot be read cannot, by its place."""
    found: dict[int, Exception] = {}
    for number in range(len(images)):
        try:
            next(described(recipe, images, [number], limits, only=()))
        except (UnreadableImageError, PermissionError) as error:
            found[number] = error
    return found


def encoded_batches(
    codebooks: Codebooks, images: Iterable[ImageSource], limits: IngestOptions
) -> Iterator[Encodings]:
    """At least one batch."""
    listed = as_list(images)
    for start in range(0, max(1, len(listed)), _BATCH):
        numbers = range(len(listed))[start : start + _BATCH]
        yield codebooks.encode(described(codebooks.recipe, listed, numbers, limits))


def encode(
    codebooks: Codebooks, images: Iterable[ImageSource], limits: IngestOptions = USUAL_LIMITS
) -> Encodings:
    return stack(encoded_batches(codebooks, images, limits))


def fit_codebooks(
    settings: Settings, images: Sequence[ImageSource], hashes: Sequence[str] = ()
) -> Codebooks:
    if not images:
        raise InputError("there are no images to learn from")
    recipe, seed, options, hashes = (
        settings.recipe,
        settings.seed,
        settings.extract,
        hashes or hashes_of(images, settings.ingest),
    )
    firsts = np.unique(hashes, return_index=True)[1].tolist()
    chosen = sorted(sorted(firsts, key=lambda n: seeded_order(hashes[n], seed))[: options.images])
    quota = options.sample_size // len(chosen)
    shards, names = [], recipe.only(recipe.learners).used_descriptors.keys()
    runs = np.split(np.array(chosen), options.shard_starts(len(chosen))[1:])
    for numbers in runs if names else ():
        features = zip(
            numbers, described(recipe, images, numbers, settings.ingest, names), strict=True
        )
        shards.append(join([sample_image(each, quota, seed, hashes[n]) for n, each in features]))
    sizes = {name: sum(len(shard[name]) for shard in shards) for name in names}
    codebooks, _ = learn_dictionaries(
        recipe, LocalShards(shards), sizes, settings.dictionaries, seed
    )
    if recipe.needs_idf:
        return with_idf(
            codebooks, LocalShards([described(recipe, images, chosen, settings.ingest)])
        )
    return codebooks


def require_exact_solver(settings: Settings, images: int) -> None:
    needed = exact_svm.memory_needed(images)
    if settings.classifier.solver == "scalable" or needed > machine.memory():
        raise InputError(
            f"without Spark the solver is exact, and needs {needed / 1e9:.1f} GB for {images:,} "
            "images; the scalable solver is in spark-bovw run and spark_bovw.ml"
        )


def fit_predictor(
    settings: Settings,
    codebooks: Codebooks,
    encodings: Encodings,
    labels: Integers,
    classes: Sequence[str],
    hashes: Sequence[str],
) -> Predictor:
    classifier, held_out = fit_classifier(settings, encodings, labels, hashes)
    predictor = Predictor(codebooks, classifier, tuple(classes))
    rows = thinned(labels, hashes, EVIDENCE_IMAGES, settings.seed)
    found = predictor.summaries(encodings)[rows]
    evidence = Evidence(rows, found, labels[rows], [hashes[row] for row in rows])
    return predictor.completed(labels, held_out, lambda: evidence, settings.decision)


def fit_classifier(
    settings: Settings, encodings: Encodings, labels: Integers, hashes: Sequence[str]
) -> tuple[Classifier, HeldOut]:
    kernels, seed = settings.kernels_by_channel, settings.seed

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

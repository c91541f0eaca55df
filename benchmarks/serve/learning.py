"""What 150 answers in `serve` teach, and its interval. Scene-15's labels play the person."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.exploring.indexes import PAGE, classes_of, scenes
from benchmarks.exploring.labels import TEST_IMAGES, curve
from benchmarks.support.in_memory import fit_classifier
from benchmarks.support.tables import percent, publish
from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.encoding import select
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.search.byte_vectors import ByteVectors
from spark_bovw.queries.labelling.label_set import LabelSet
from spark_bovw.queries.labelling.offers import Offers
from spark_bovw.queries.labelling.suggestions import Suggester

_PRESET = "default"
_ROUNDS_OF_REVIEW = (45, 90, 150)
_ANSWERS = _ROUNDS_OF_REVIEW[-1]
_SHOWN_AT_ONCE = 12
_SEEDS = range(20)


class Outcome(NamedTuple):
    accuracy: float
    """Of the full model, which trains on the answers outside the random sample."""
    is_covered: bool
    sample: int
    width: float


def _labelled(vectors: Floats, truth: Integers, seed: int) -> Suggester:
    """Answer the page's offers."""
    stored = ByteVectors.empty(*vectors.shape)
    stored.put(0, vectors)
    offers = Offers(stored, seed)
    names = [str(number) for number in range(truth.max() + 1)]
    labels = replace(LabelSet.empty(len(truth)), names=names)
    while left := _ANSWERS - len(labels.labelled):
        count = min(_SHOWN_AT_ONCE, left)
        rows = offers.next(Suggester(stored, labels, None), np.empty(0, np.int64), None, count)
        labels = replace(labels)  # A copy counts its labels afresh.
        labels.numbers[rows] = truth[rows]
        labels.is_sample[list(offers.sample)] = True
    return Suggester(stored, labels, None)


def _outcome(seed: int) -> Outcome:
    """The test images are those of `curve`, and are never offered."""
    index, (images, vectors) = scenes(_PRESET)
    truth = classes_of(images)
    tests, free = np.split(np.random.default_rng(seed).permutation(len(truth)), [TEST_IMAGES])
    suggester = _labelled(vectors[free], truth[free], seed)
    shown = suggester.accuracy()
    assert shown
    true_accuracy = np.mean(np.array(suggester.for_all.to_pylist(), int) == truth[free])

    training = free[suggester.labels.training]
    encodings = index.store.read(images, index.settings.channels)
    classes, numbers = np.unique(truth[training], return_inverse=True)
    hashes = images["hash"].take(training).to_pylist()
    model, _ = fit_classifier(index.settings, select(encodings, training), numbers, hashes)
    guesses = classes[model.margins(select(encodings, tests)).argmax(axis=1)]
    return Outcome(
        accuracy=mean_class_accuracy(truth[tests], guesses),
        is_covered=bool(shown.low <= true_accuracy <= shown.high),
        sample=shown.images,
        width=shown.high - shown.low,
    )


def learning() -> None:
    accuracies, covered, samples, widths = np.transpose([_outcome(seed) for seed in _SEEDS])
    reviewed = [list(curve(*scenes(_PRESET), seed, _ROUNDS_OF_REVIEW))[-1][0] for seed in _SEEDS]
    rows = [
        ("Mean class accuracy after `serve`", percent(accuracies.tolist())),
        ("The same after three rounds of `review`", percent(reviewed)),
        ("Answers in the random sample, which do not train", f"{samples.mean():.0f}"),
        ("Seeds whose interval covers the true accuracy", f"{covered.sum():.0f} of {len(_SEEDS)}"),
        ("Width of that interval", f"{100 * widths.mean():.0f} points"),
    ]
    publish(PAGE, "serve-learning", ["Measure", "Result"], rows, timed=False)

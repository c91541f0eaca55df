"""What `review` saves, and what `suspect_labels.csv` finds. Scene-15's labels play the person."""

import csv
from collections.abc import Callable, Iterator, Sequence
from os.path import normpath

import numpy as np

from benchmarks.exploring.indexes import PAGE, PRESETS, classes_of, scenes, training_rows
from benchmarks.support.commands import fresh, spark_bovw
from benchmarks.support.in_memory import fit_classifier
from benchmarks.support.tables import percent, publish
from spark_bovw.common.types import Integers
from spark_bovw.index.folder import Snapshot
from spark_bovw.index.segments import Sample
from spark_bovw.learning.encoding import select
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.search import centres

STEPS = (45, 90, 150, 300, 600)
_SEEDS = range(5)
TEST_IMAGES = 1500
_WRONG = 0.1

First = Callable[[Integers, int, int], tuple[Integers, Integers]]
"""From the free rows, a count and a seed: places among those rows, and their suggested labels."""


def curve(
    index: Snapshot, sample: Sample, seed: int, steps: Sequence[int], first: First | None = None
) -> Iterator[tuple[float, int]]:
    """After each step, the accuracy, and how many images the person had to label or correct.

    No image of the test set can be picked. A class that has no label yet counts as all wrong.
    """
    images, vectors = sample
    labels = classes_of(sample.images)
    hashes = np.array(images["hash"].to_pylist())
    work = 0
    encodings = index.store.read(images, index.settings.channels)
    tests, free = np.split(np.random.default_rng(seed).permutation(len(labels)), [TEST_IMAGES])
    known = free[:0]
    margins = None
    guesses = np.full(len(labels), -1)
    for count in np.diff([0, *steps]).tolist():
        if first is at_random or (first and margins is None):
            new, suggested = first(free, count, seed)
            guesses[free[new]] = suggested
        elif margins is None:
            new = centres.typical(vectors[free], count, seed)
        else:
            new = centres.doubtful(vectors[free], margins[free], count, seed)
        picked = free[new]
        work += int(np.count_nonzero(guesses[picked] != labels[picked]))
        known = np.append(known, picked)
        free = np.delete(free, new)
        classes, numbers = np.unique(labels[known], return_inverse=True)
        training = select(encodings, known)
        model, _ = fit_classifier(index.settings, training, numbers, hashes[known].tolist())
        margins = model.margins(encodings)
        guesses = classes[margins.argmax(axis=1)]
        yield mean_class_accuracy(labels[tests], guesses[tests]), work


def at_random(_free: Integers, count: int, _seed: int) -> tuple[Integers, Integers]:
    return np.arange(count), np.full(count, -1)


def labelling() -> None:
    rows = []
    for preset in PRESETS:
        for title, first in (("random", at_random), ("`review`", None)):
            curves = np.array([list(curve(*scenes(preset), seed, STEPS, first)) for seed in _SEEDS])
            rows.append((f"`{preset}`, {title}", *map(percent, curves[..., 0].T)))
    publish(PAGE, "labelling", ["Labels", *STEPS], rows, timed=False)


def _precision(preset: str, solver: str, seed: int) -> float:
    index, (images, _) = scenes(preset)
    labels = classes_of(images)
    random = np.random.default_rng(seed)
    folder = fresh("suspects")
    rows = training_rows(labels, seed)
    wrong = random.choice(rows, round(_WRONG * len(rows)), replace=False)
    class_count = labels.max() + 1
    labels[wrong] = (labels[wrong] + random.integers(1, class_count, len(wrong))) % class_count
    paths = np.array(images["location"].to_pylist())
    folder.mkdir(parents=True)
    with (folder / "labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("path", "label"), *zip(paths[rows], labels[rows], strict=True)]
        )
    settings = "split.test_fraction=0", f"classifier.solver={solver}"
    spark_bovw(
        "run", *settings, images=folder / "labels.csv", index=index.folder.root, out=folder / "run"
    )
    with (folder / "run/suspect_labels.csv").open(encoding="utf-8-sig", newline="") as file:
        suspected = [normpath(folder / "run" / row["path"]) for row in csv.DictReader(file)]
    return float(np.isin(paths[wrong], suspected[: len(wrong)]).mean())


def suspects() -> None:
    solvers = ("exact", "scalable")
    rows = [
        (f"`{preset}`", *(f"{_precision(preset, s, 0):.0%}" for s in solvers)) for preset in PRESETS
    ]
    publish(PAGE, "suspects", ["Preset", *(f"`{s}`" for s in solvers)], rows, timed=False)

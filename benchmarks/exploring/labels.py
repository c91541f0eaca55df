"""What `review` saves, and what `suspect_labels.csv` finds. Scene-15's labels play the person."""

import csv
from collections.abc import Iterator
from os.path import normpath

import numpy as np

from benchmarks.exploring.indexes import PAGE, PRESETS, classes_of, scenes, training_rows
from benchmarks.support.commands import fresh, spark_bovw
from benchmarks.support.in_memory import fit_classifier
from benchmarks.support.tables import percent, publish
from spark_bovw.learning.encoding import select
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.learning.search import centres

_STEPS = (45, 90, 150, 300, 600)
_SEEDS, _TEST_IMAGES, _WRONG = range(5), 1500, 0.1


def _curve(preset: str, seed: int, *, is_picked: bool) -> Iterator[float]:
    """No image of the test set can be picked. A class that has no label yet counts as all wrong."""
    index, (images, vectors) = scenes(preset)
    labels, hashes = classes_of(images), np.array(images["hash"].to_pylist())
    encodings = index.store.read(images, index.settings.channels)
    tests, free = np.split(np.random.default_rng(seed).permutation(len(labels)), [_TEST_IMAGES])
    known, margins = free[:0], None
    for count in np.diff([0, *_STEPS]).tolist():
        if not is_picked:
            new = np.arange(count)
        elif margins is None:
            new = centres.typical(vectors[free], count, seed)
        else:
            new = centres.doubtful(vectors[free], margins[free], count, seed)
        known, free = np.append(known, free[new]), np.delete(free, new)
        classes, numbers = np.unique(labels[known], return_inverse=True)
        training = select(encodings, known)
        model = fit_classifier(index.settings, training, numbers, hashes[known].tolist())[0]
        margins = model.margins(encodings)
        yield mean_class_accuracy(labels[tests], classes[margins[tests].argmax(axis=1)])


def labelling() -> None:
    rows = []
    for preset in PRESETS:
        for title, is_picked in (("random", False), ("`review`", True)):
            curves = [[*_curve(preset, seed, is_picked=is_picked)] for seed in _SEEDS]
            rows.append((f"`{preset}`, {title}", *map(percent, zip(*curves, strict=True))))
    publish(PAGE, "labelling", ["Labels", *_STEPS], rows, timed=False)


def _precision(preset: str, solver: str, seed: int) -> float:
    index, (images, _) = scenes(preset)
    labels, random, folder = classes_of(images), np.random.default_rng(seed), fresh("suspects")
    rows = training_rows(labels, seed)
    wrong = random.choice(rows, round(_WRONG * len(rows)), replace=False)
    labels[wrong] = (labels[wrong] + random.integers(1, labels.max() + 1, len(wrong))) % (
        labels.max() + 1
    )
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
        first = [normpath(folder / "run" / row["path"]) for row in csv.DictReader(file)][
            : len(wrong)
        ]
    return float(np.isin(paths[wrong], first).mean())


def suspects() -> None:
    solvers = ("exact", "scalable")
    rows = [
        (f"`{preset}`", *(f"{_precision(preset, s, 0):.0%}" for s in solvers)) for preset in PRESETS
    ]
    publish(PAGE, "suspects", ["Preset", *(f"`{s}`" for s in solvers)], rows, timed=False)

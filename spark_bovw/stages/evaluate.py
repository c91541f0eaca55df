"""evaluate: score each repeat's test images, and compare the channels on a bounded sample."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrays import Floats
from spark_bovw.learning.classifiers.classifier import Classifier
from spark_bovw.learning.fusion.comparison import compare_channels
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.learning.metrics import summarise
from spark_bovw.stages.job import Job
from spark_bovw.store.encodings import Part, read_channel
from spark_bovw.store.models import FORMAT, load_model
from spark_bovw.store.predictions import ranking
from spark_bovw.store.runs import KERNEL_SAMPLE, METRICS, TEST_PREDICTIONS
from spark_bovw.store.stage_folders import Json, StageFolder

# The comparison fits several SVMs, so it is bounded whatever the archive's size.
_COMPARED_CLASSES, _COMPARED_TRAINING, _COMPARED_TESTS = 120, 1500, 1000
_SHOWN_IMAGES = 480


def depends_on(job: Job) -> object:
    return None


def run(job: Job, folder: StageFolder) -> Json:
    inventory, trained = job.inventory, job.manifests["train"]
    outcomes = []
    for repeat in job.repeats if len(inventory.test(0)) else ():
        rows, classifier = inventory.test(repeat), load_model(job.model_folder(repeat)).classifier
        task = partial(_score, classifier, inventory.classes)
        scored = pa.concat_tables(job.cluster.map(task, job.encodings(rows)))
        predicted = pc.index_in(scored["label"], pa.array(inventory.classes)).to_numpy()
        outcomes.append((inventory.labels[rows], predicted))
        if repeat == 0:
            tested = inventory.table.select(["image_id", "location", "label"]).take(rows)
            names = ["image_id", "location", "true_label", *scored.column_names]
            table = pa.table([*tested.columns, *scored.columns], names).sort_by("image_id")
            (folder / TEST_PREDICTIONS).write_table(table)
    ingested = job.manifests["ingest"]
    metrics = {
        "format": FORMAT,
        "model_id": trained["repeats"][0]["model_id"],
        "n_train": len(inventory.training(0)),
        "n_test": len(inventory.test(0)),
        "weights": job.weights(0),
        "solver": trained["solver"],
        "c": trained["repeats"][0]["c"],
        **{key: ingested[key] for key in ("images", "reasons", "unlabelled", "duplicates")},
        **summarise(inventory.classes + inventory.untrained, outcomes),
    }
    (folder / METRICS).write_json(metrics)
    return {"comparison": _compare(job, folder)}


def _score(classifier: Classifier, classes: Sequence[str], part: Part) -> pa.Table:
    margins = classifier.margins(part.read(classifier.weights))
    return ranking(margins, classes, classifier.sharpness, 1).select(
        ["label", "score", "probability"]
    )


def _compare(job: Job, folder: StageFolder) -> Json | None:
    inventory, labels, weights = job.inventory, job.inventory.labels, job.weights(0)
    training, tests = inventory.training(0, sample=True), inventory.test(0, sample=True)
    classes = np.argsort(-np.bincount(labels[training]), kind="stable")[:_COMPARED_CLASSES]
    training = inventory.thin(training[np.isin(labels[training], classes)], _COMPARED_TRAINING)
    tests = inventory.thin(tests[np.isin(labels[tests], classes)], _COMPARED_TESTS)
    task = partial(_similarities, job.encodings(training), job.encodings(tests))
    channels = list(job.settings.kernels_by_channel.items())
    similarities = dict(zip(weights, job.cluster.map(task, channels), strict=True))
    shown = np.searchsorted(training, inventory.thin(training, _SHOWN_IMAGES))
    shown = shown[np.argsort(labels[training[shown]], kind="stable")]
    parts = ((name, values[np.ix_(shown, shown)]) for name, values in similarities.items())
    kernel = fuse(parts, weights, (len(shown),) * 2)
    (folder / KERNEL_SAMPLE).write_arrays(
        {"kernel": kernel.astype("f2"), "labels": labels[training[shown]]}
    )
    if not len(tests):
        return None
    c, options = job.manifests["train"]["repeats"][0]["c"], job.settings.classifier
    figures = compare_channels(
        similarities, labels[np.append(training, tests)], weights, c, options
    )
    return figures | {"n_train": len(training), "n_test": len(tests), "classes": len(classes)}


def _similarities(training: list[Part], tests: list[Part], channel: tuple[str, Kernel]) -> Floats:
    name, kernel = channel
    columns = kernel.prepare(read_channel(training, name))
    rows = (kernel.prepare(read_channel([part], name)) for part in tests)
    return np.vstack([kernel.block(columns, columns), *(kernel.block(r, columns) for r in rows)])

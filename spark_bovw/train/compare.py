"""compare: what each channel is worth, for the report. It fits SVMs on a bounded sample."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Floats, Integers
from spark_bovw.index.encodings import POINTER
from spark_bovw.index.sampling import seeded_order, stratified
from spark_bovw.learning.classifiers.classifier import ClassifierOptions
from spark_bovw.learning.classifiers.exact_svm import fit
from spark_bovw.learning.kernels.base import Kernel, fuse
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.storage.location import Location
from spark_bovw.train.kernel_blocks import FOLDER, BlockWriter, values_in
from spark_bovw.train.kernel_sample import Training
from spark_bovw.train.runs import KERNEL_SAMPLE, Earlier
from spark_bovw.train.stage_records import Comparison

_CLASSES, _TRAINING, _TESTS = 120, 1500, 1000
_SHOWN_IMAGES = 480
_TEST = schema_of("image_id", POINTER, "label")


def run(
    training: Training,
    weights: dict[str, float],
    c: float,
    earlier: Earlier | None,
    folder: Location,
) -> Comparison | None:
    images, index, sample, settings = training
    # Channels are compared by accuracy, which needs one label for each image.
    tests = images.rows_in("tests").where(str(not images.has_tags))
    rows, labels = sample.rows(0), sample.labels
    classes = np.argsort(-np.bincount(labels[rows]), kind="stable")[:_CLASSES]
    trained = sample.thin(rows[np.isin(labels[rows], classes)], _TRAINING)
    engine, names = tests.engine, pa.table({"label": [sample.classes[n] for n in classes]})
    tests = tests.join(engine.table(names), "label", how="semi").select(*_TEST.names)
    chosen = stratified(tests, ["label"], seeded_order("hash", sample.seed), _TESTS)
    tested = chosen.collect(_TEST)
    columns = sample.table.take(trained).select(_TEST.names)
    stages = [sample.folder, *(earlier.stages("evaluate") if earlier else ())]
    task = partial(
        _similarities,
        BlockWriter(index.store, {}, sample.longest).reusing(stages),
        folder,
        columns,
        tested,
    )
    matrices = engine.map(task, [*enumerate(settings.kernels_by_channel.items())])
    similarities = dict(zip(weights, matrices, strict=True))
    shown = np.searchsorted(trained, sample.thin(trained, _SHOWN_IMAGES))
    shown = shown[np.argsort(labels[trained[shown]], kind="stable")]
    parts = ((name, values[np.ix_(shown, shown)]) for name, values in similarities.items())
    kernel = fuse(parts, weights, (len(shown),) * 2)
    (folder / KERNEL_SAMPLE).write_arrays(
        {"kernel": kernel.astype("f2"), "labels": labels[trained[shown]]}
    )
    if not len(tested):
        return None
    truth = np.append(labels[trained], pc.index_in(tested["label"], pa.array(sample.classes)))
    figures = compare_channels(similarities, truth, weights, c, settings.classifier)
    return Comparison(**figures, n_train=len(trained), n_test=len(tested), classes=len(classes))


def _similarities(
    writer: BlockWriter,
    folder: Location,
    trained: pa.Table,
    tested: pa.Table,
    channel: tuple[int, tuple[str, Kernel]],
) -> Floats:
    """Compute one channel's similarities, and store them for the next run to reuse."""
    number, (name, kernel) = channel
    file, rows = folder / FOLDER / f"block-{number:04}.parquet", pa.concat_tables([trained, tested])
    replace(writer, kernels={name: kernel}).write(file, rows, trained)
    return values_in(file.read_table(["channel", "values"]))[name].reshape(len(rows), -1)


def compare_channels(
    similarities: Mapping[str, Floats],
    labels: Integers,
    weights: Mapping[str, float],
    c: float,
    options: ClassifierOptions,
) -> dict[str, Any]:
    """Return the mean class accuracy of each channel alone, and with equal and learned weights.

    A matrix's rows are the training and then the test images, as are `labels`. Its columns are
    the training images.
    """
    labels = np.unique(labels, return_inverse=True)[1]

    def accuracy(kernel: Floats) -> float:
        count = kernel.shape[1]
        dual = fit(kernel[:count].astype(float), labels[:count], c, options)
        return mean_class_accuracy(labels[count:], dual.margins(kernel[count:]).argmax(axis=1))

    shape = next(iter(similarities.values())).shape
    equal = dict.fromkeys(weights, 1 / len(weights))
    return {
        "alone": {name: accuracy(values) for name, values in similarities.items()},
        "equal": accuracy(fuse(similarities.items(), equal, shape)),
        "learned": accuracy(fuse(similarities.items(), weights, shape)),
    }

"""What each channel is worth, for the report. It fits SVMs on a bounded sample."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import schema_of
from spark_bovw.common.types import Floats, Integers
from spark_bovw.index.encodings import POINTER
from spark_bovw.index.sampling import seeded_order, stratified
from spark_bovw.learning.classifiers.exact_svm import fit
from spark_bovw.learning.kernels.base import Kernel, fuse
from spark_bovw.learning.metrics import mean_class_accuracy
from spark_bovw.storage.location import Location
from spark_bovw.train.kernel_blocks import FOLDER, BlockWriter, values_in
from spark_bovw.train.kernel_sample import KernelSample
from spark_bovw.train.runs import KERNEL_SAMPLE, Earlier
from spark_bovw.train.stage_records import Comparison
from spark_bovw.train.trainer import Training

_MOST_CLASSES = 120
_TRAINING_IMAGES = 1500
_TEST_IMAGES = 1000
_SHOWN_IMAGES = 480
_IMAGE = schema_of("image_id", POINTER, "label")


def compare_channels(
    training: Training,
    weights: Mapping[str, float],
    c: float,
    earlier: Earlier | None,
    folder: Location,
) -> Comparison | None:
    """Score each channel alone, and all together. Also write the report's sample of the kernel."""
    sample = training.sample
    rows = sample.rows(0)
    classes = np.argsort(-np.bincount(sample.labels[rows]), kind="stable")[:_MOST_CLASSES]
    trained = sample.thin(rows[np.isin(sample.labels[rows], classes)], _TRAINING_IMAGES)
    tested = _test_images(training, [sample.classes[number] for number in classes])
    similarities = _similarities(training, trained, tested, earlier, folder)
    _write_kernel_sample(sample, trained, similarities, weights, folder / KERNEL_SAMPLE)
    if not len(tested):
        return None

    test_labels = pc.index_in(tested["label"], pa.array(sample.classes))
    _, labels = np.unique(np.append(sample.labels[trained], test_labels), return_inverse=True)
    count = len(trained)
    options = training.settings.classifier

    def accuracy(kernel: Floats) -> float:
        dual = fit(kernel[:count].astype(float), labels[:count], c, options)
        return mean_class_accuracy(labels[count:], dual.margins(kernel[count:]).argmax(axis=1))

    shape = (len(labels), count)
    equal = dict.fromkeys(weights, 1 / len(weights))
    return Comparison(
        alone={name: accuracy(values) for name, values in similarities.items()},
        equal=accuracy(fuse(similarities.items(), equal, shape)),
        learned=accuracy(fuse(similarities.items(), weights, shape)),
        n_train=len(trained),
        n_test=len(tested),
        classes=len(classes),
    )


def _test_images(training: Training, classes: list[str]) -> pa.Table:
    if training.images.has_tags:  # Channels are compared by accuracy, which needs single labels.
        return _IMAGE.empty_table()
    tests = training.images.rows_in("tests")
    names = tests.engine.table(pa.table({"label": classes}))
    tests = tests.join(names, "label", how="semi").select(*_IMAGE.names)
    order = seeded_order("hash", training.settings.seed)
    return stratified(tests, ["label"], order, _TEST_IMAGES).collect(_IMAGE)


def _similarities(
    training: Training,
    trained: Integers,
    tested: pa.Table,
    earlier: Earlier | None,
    folder: Location,
) -> dict[str, Floats]:
    """A matrix for each channel: (training and then test images, training images)."""
    sample = training.sample
    kernels = training.settings.kernels_by_channel
    stages = [sample.folder, *(earlier.stages("evaluate") if earlier else ())]
    writer = BlockWriter(training.index.store, {}, sample.longest).reusing(stages)
    columns = sample.table.take(trained).select(_IMAGE.names)
    task = partial(_of_one_channel, writer, folder, columns, tested)
    matrices = training.stages.engine.map(task, list(enumerate(kernels.items())))
    return dict(zip(kernels, matrices, strict=True))


def _of_one_channel(
    writer: BlockWriter,
    folder: Location,
    trained: pa.Table,
    tested: pa.Table,
    channel: tuple[int, tuple[str, Kernel]],
) -> Floats:
    """Compute one channel's similarities, and store them for the next run to reuse."""
    number, (name, kernel) = channel
    file = folder / FOLDER / f"block-{number:04}.parquet"
    rows = pa.concat_tables([trained, tested])
    replace(writer, kernels={name: kernel}).write(file, rows, trained)
    return values_in(file.read_table(["channel", "values"]))[name].reshape(len(rows), -1)


def _write_kernel_sample(
    sample: KernelSample,
    trained: Integers,
    similarities: Mapping[str, Floats],
    weights: Mapping[str, float],
    file: Location,
) -> None:
    """Store the fused kernel between some of the training images, sorted by class."""
    labels = sample.labels[trained]
    shown = np.searchsorted(trained, sample.thin(trained, _SHOWN_IMAGES))
    shown = shown[np.argsort(labels[shown], kind="stable")]
    parts = ((name, values[np.ix_(shown, shown)]) for name, values in similarities.items())
    kernel = fuse(parts, weights, (len(shown), len(shown)))
    file.write_arrays({"kernel": kernel.astype("f2"), "labels": labels[shown]})

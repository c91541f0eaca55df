"""compare: what each channel is worth, for the report. It fits SVMs on a bounded sample."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.types import Floats, Integers, Json
from spark_bovw.config.settings import Settings
from spark_bovw.engine.table import Table
from spark_bovw.index.encodings import POINTER, EncodingStore
from spark_bovw.index.sampling import seeded_order, stratified
from spark_bovw.learning.fusion.comparison import compare_channels
from spark_bovw.learning.fusion.weighted_sum import fuse
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.storage.location import Location
from spark_bovw.train.kernel_sample import KernelSample

_CLASSES, _TRAINING, _TESTS = 120, 1500, 1000
_SHOWN_IMAGES = 480
_TEST = POINTER.append(pa.field("label", pa.string()))


def run(
    compared: KernelSample,
    tests: Table,
    store: EncodingStore,
    weights: dict[str, float],
    c: float,
    settings: Settings,
    kernel_sample: Location,
) -> Json | None:
    rows, labels = compared.rows(0), compared.labels
    classes = np.argsort(-np.bincount(labels[rows]), kind="stable")[:_CLASSES]
    training = compared.thin(rows[np.isin(labels[rows], classes)], _TRAINING)
    engine, names = tests.engine, pa.table({"label": [compared.classes[n] for n in classes]})
    tests = tests.join(engine.table(names), "label", how="semi").select("image_id", *_TEST.names)
    tested = stratified(tests, ["label"], seeded_order("hash", compared.seed), _TESTS).collect(
        _TEST
    )
    task = partial(_similarities, compared, training, store, tested)
    similarities = dict(
        zip(weights, engine.map(task, [*settings.kernels_by_channel.items()]), strict=True)
    )
    shown = np.searchsorted(training, compared.thin(training, _SHOWN_IMAGES))
    shown = shown[np.argsort(labels[training[shown]], kind="stable")]
    parts = ((name, values[np.ix_(shown, shown)]) for name, values in similarities.items())
    kernel = fuse(parts, weights, (len(shown),) * 2)
    kernel_sample.write_arrays({"kernel": kernel.astype("f2"), "labels": labels[training[shown]]})
    if not len(tested):
        return None
    truth = np.append(labels[training], pc.index_in(tested["label"], pa.array(compared.classes)))
    figures = compare_channels(similarities, truth, weights, c, settings.classifier)
    return figures | {"n_train": len(training), "n_test": len(tested), "classes": len(classes)}


def _similarities(
    compared: KernelSample,
    training: Integers,
    store: EncodingStore,
    tests: pa.Table,
    channel: tuple[str, Kernel],
) -> Floats:
    name, kernel = channel
    columns = kernel.prepare(compared.read(training, [name])[name])
    blocks = [kernel.block(columns, columns)]
    if len(tests):
        blocks.append(kernel.block(kernel.prepare(store.read(tests, [name])[name]), columns))
    return np.vstack(blocks)

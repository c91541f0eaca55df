"""The table of predictions, and the folder that holds it."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spark_bovw.common.arrays import Floats
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError
from spark_bovw.learning.classifiers.calibration import probabilities

COLUMNS = [
    *("image_id", "location", "status", "reason", "label", "score", "model_id"),
    *("detail", "probability", "top_labels", "top_probabilities"),
]
_PART, _MARKER = "part-0.parquet", "_SUCCESS"


def ranking(margins: Floats, classes: Sequence[str], sharpness: float, top_k: int) -> pa.Table:
    """The columns that follow from the classifier's margins."""
    order = np.argsort(-margins, axis=1, kind="stable")[:, :top_k]
    shares = np.take_along_axis(probabilities(margins, sharpness), order, axis=1)
    names, bounds = pa.array(classes), np.arange(len(order) + 1, dtype=np.int32) * order.shape[1]
    columns = {
        "label": names.take(order[:, 0]),
        "score": margins.max(axis=1).astype(np.float64),
        "probability": shares[:, 0],
        "top_labels": pa.ListArray.from_arrays(bounds, names.take(order.ravel())),
        "top_probabilities": pa.ListArray.from_arrays(bounds, shares.ravel()),
    }
    return pa.table(columns)


def mark_unfinished(out: Location) -> None:
    (out / "predictions" / _MARKER).delete()


def write_predictions(out: Location, table: pa.Table, summary: object) -> None:
    """One file, replaced in one step, so that no reader can see a mixture of two attempts."""
    mark_unfinished(out)
    (out / "predictions" / _PART).write_table(table.select(COLUMNS))
    (out / "summary.json").write_json(summary)
    (out / "predictions" / _MARKER).write(b"")


def read_predictions(location: Location) -> pa.Table:
    """From `predict`'s output folder, or the `predictions` folder inside it."""
    for folder in (location / "predictions", location):
        if (folder / _PART).stat():
            if not (folder / _MARKER).stat():
                raise InputError(f"{folder} is unfinished; run spark-bovw predict again")
            return (folder / _PART).read_table()
    raise InputError(f"{location} holds no predictions; spark-bovw predict writes them")

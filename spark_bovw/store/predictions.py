"""The table of predictions, and the folder that holds it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED
from spark_bovw.common.storage import Location
from spark_bovw.common.types import Floats
from spark_bovw.errors import InputError
from spark_bovw.learning.predictor import Predictor
from spark_bovw.store.formats import SUCCESS
from spark_bovw.store.ledger import BOOKKEEPING
from spark_bovw.store.runs import TEST_PREDICTIONS
from spark_bovw.store.tables import files_of

TABLE, LEDGER, SUMMARY = "predictions", "ledger", "summary.json"

RANKING = pa.schema(
    {
        "label": pa.string(),
        "score": pa.float64(),
        "probability": pa.float64(),
        "top_labels": pa.list_(pa.string()),
        "top_probabilities": pa.list_(pa.float64()),
    }
)
SCORED = pa.schema([*BOOKKEEPING, *RANKING, pa.field("model_id", pa.string())])
TESTED = pa.schema(
    [
        *(pa.field(name, pa.string()) for name in ("image_id", "location", "true_label")),
        *[*RANKING][:3],
    ]
)
_COLUMNS = [
    *("image_id", "location", "status", "reason", "label", "score", "model_id"),
    *("detail", "probability", "top_labels", "top_probabilities"),
]


def ranking(predictor: Predictor, margins: Floats, top_k: int) -> pa.Table:
    """The columns that follow from a model's margins."""
    order = np.argsort(-margins, axis=1, kind="stable")[:, :top_k]
    shares = np.take_along_axis(predictor.probabilities(margins), order, axis=1)
    names = pa.array(predictor.classes)
    bounds = np.arange(len(order) + 1, dtype=np.int32) * order.shape[1]
    columns = [
        names.take(order[:, 0]),
        margins.max(axis=1).astype(np.float64),
        shares[:, 0],
        pa.ListArray.from_arrays(bounds, names.take(order.ravel())),
        pa.ListArray.from_arrays(bounds, shares.ravel()),
    ]
    return pa.table(columns, schema=RANKING)


def public_rows(scored: pa.Table) -> pa.Table:
    return scored.filter(pc.field("status") != IGNORED).select(_COLUMNS)


def find_predictions(location: Location) -> Location:
    """The table in the folder of `predict`, `run` or `evaluate`; or that table itself."""
    for table in (location / TEST_PREDICTIONS, location):
        if table.name == TEST_PREDICTIONS and table.stat() and not (location / TABLE).stat():
            return table
    for folder in (location / TABLE, location):
        if (found := folder.stat()) and found.is_folder and files_of(folder):
            if not (folder / SUCCESS).stat():
                raise InputError(f"{folder} is unfinished; run spark-bovw predict again")
            return folder
    raise InputError(
        f"{location} holds no predictions; predict writes them, as does a run with test images"
    )

"""The table of predictions, and the folder that holds it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED, OK
from spark_bovw.common.storage import Location
from spark_bovw.errors import InputError
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.predictor import Predictor
from spark_bovw.store.formats import SUCCESS
from spark_bovw.store.ledger import BOOKKEEPING
from spark_bovw.store.runs import TEST_PREDICTIONS
from spark_bovw.store.tables import as_lists, files_of, padded

TABLE, LEDGER, SUMMARY = "predictions", "ledger", "summary.json"

RANKING = pa.schema(
    {
        "label": pa.string(),
        "score": pa.float64(),
        "probability": pa.float64(),
        "top_labels": pa.list_(pa.string()),
        "top_probabilities": pa.list_(pa.float64()),
        "novelty": pa.float64(),
        "decision": pa.string(),
        "labels": pa.list_(pa.string()),
    }
)
_PROBABILITIES = pa.field("probabilities", pa.list_(pa.float64()))
SCORED = pa.schema([*BOOKKEEPING, *RANKING, pa.field("model_id", pa.string())])
TESTED = pa.schema(
    [
        *(pa.field(name, pa.string()) for name in ("image_id", "location", "true_label")),
        *map(RANKING.field, ("label", "score", "probability")),
        _PROBABILITIES,
        *map(RANKING.field, ("novelty", "decision", "labels")),
        pa.field("true_labels", pa.list_(pa.string())),
    ]
)
COLUMNS = [
    *("image_id", "location", "status", "reason", "label", "score", "model_id"),
    *("detail", "probability", "top_labels", "top_probabilities", "novelty", "decision", "labels"),
]


def ranking(predictor: Predictor, encodings: Encodings, top_k: int) -> pa.Table:
    """The columns of `RANKING`, and every class's `probabilities`."""
    margins, novelty, decisions = predictor.judge(encodings)
    order = np.argsort(-margins, axis=1, kind="stable")[:, :top_k]
    probabilities, names = predictor.probabilities(margins), np.array(predictor.classes, object)
    shares, nothing = np.take_along_axis(probabilities, order, axis=1), [None] * len(margins)
    columns = [
        names[order[:, 0]],
        margins.max(axis=1).astype(np.float64),
        shares[:, 0],
        names[order].tolist(),
        as_lists(shares),
        nothing if novelty is None else novelty,
        nothing if decisions is None else decisions.tolist(),
        predictor.tags(margins) if predictor.is_tagger else nothing,
        as_lists(probabilities),
    ]
    return pa.table(columns, schema=RANKING.append(_PROBABILITIES))


def ranking_stands(model_id: str, top_k: int, value: Callable[[str], Any]) -> Any:
    """Whether a known row is as this model would give it. `value` is as for `verdict_stands`."""
    return (value("model_id") == model_id) & (
        (value("status") != OK) | (value("top_labels") == top_k)
    )


def public_rows(scored: pa.Table) -> pa.Table:
    return padded(scored, SCORED).filter(pc.field("status") != IGNORED).select(COLUMNS)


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

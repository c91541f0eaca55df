"""The table of predictions, and the folder that holds it."""

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.entries import IGNORED
from spark_bovw.common.arrow import padded
from spark_bovw.engine.table import equals
from spark_bovw.errors import InputError
from spark_bovw.index.census import IS_ACCEPTED
from spark_bovw.index.ledger import BOOKKEEPING
from spark_bovw.storage.formats import SUCCESS
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import files_of
from spark_bovw.train.runs import TEST_PREDICTIONS
from spark_bovw.train.scoring import RANKING

TABLE, LEDGER, SUMMARY = "predictions", "ledger", "summary.json"

SCORED = pa.schema([*BOOKKEEPING, *RANKING, pa.field("model_id", pa.string())])
COLUMNS = [
    *("image_id", "location", "status", "reason", "label", "score", "model_id"),
    *("detail", "probability", "top_labels", "top_probabilities", "novelty", "decision", "labels"),
]


def ranking_stands(model_id: str, top_k: int) -> str:
    """The condition that a known row is as this model would give it."""
    has_top_k = f"(NOT {IS_ACCEPTED} OR array_size(top_labels) = {top_k})"
    return f"{equals('model_id', model_id)} AND {has_top_k}"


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

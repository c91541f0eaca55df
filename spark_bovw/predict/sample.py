"""A model's accuracy in service: a random sample of its predictions, against people's answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.common.arrow import first_rows, padded, with_columns
from spark_bovw.common.console import log
from spark_bovw.common.randomness import name_keys, shuffle_keys
from spark_bovw.errors import InputError
from spark_bovw.learning.decisions.rule import ACCEPT
from spark_bovw.learning.figures import SummaryRow
from spark_bovw.learning.metrics import Accuracy
from spark_bovw.predict.table import PredictionTable
from spark_bovw.storage.location import Location
from spark_bovw.storage.tables import read_batches

_COLUMNS = ("image_id", "location", "label", "labels", "decision", "scored_at")


@dataclass(frozen=True, kw_only=True)
class SampleMetrics:
    n_test: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    accepted: Accuracy | None
    """The same for the images whose decision was `accept`."""

    def rows(self) -> list[SummaryRow]:
        overall = Accuracy(self.n_test, self.accuracy, *self.accuracy_interval)
        accepted = [("of the accepted", str(self.accepted))] if self.accepted else []
        return [("accuracy", str(overall)), *accepted]


def drawn_sample(table: Location, since: datetime | None, count: int, seed: int) -> pa.Table:
    """Draw from the rows scored `since` a time, or else from the latest batch.

    A larger `count` gives the same rows and more.
    """
    start = since or _latest_time(table)

    def keyed() -> Iterator[pa.Table]:
        for rows in _labelled(table):
            batch = rows.filter(pc.field("scored_at") >= start) if start else rows
            keys = name_keys(batch["location"].to_pylist())
            yield with_columns(batch, key=shuffle_keys(keys, seed, "sample"))

    rows = first_rows(keyed(), [("key", "ascending")], count)
    if not len(rows):
        raise InputError(f"{table} has no predictions" + (f" since {since}" if since else ""))
    return rows


def sample_metrics(table: Location, answers: pa.Table) -> SampleMetrics:
    """`answers` has a `location` and a `label` for each image of a random sample."""
    locations = answers["location"].combine_chunks()
    answered = pc.field("location").isin(locations)
    rows = pa.concat_tables(each.filter(answered) for each in _labelled(table))
    if not len(rows):
        raise InputError(
            f"--labels has no answers about a random sample of {table}. Draw one with spark-bovw "
            "review --predictions and --sample; other labels would give a biased figure"
        )
    if len(rows) < len(answers):
        log.warning("answers with no prediction, left out: %s", f"{len(answers) - len(rows):,}")
    truth = answers["label"].take(pc.index_in(rows["location"], locations))
    is_right = pc.equal(rows["label"], truth).to_numpy()
    is_accepted = np.equal(rows["decision"].to_numpy(), ACCEPT)
    overall = Accuracy.of(is_right)
    return SampleMetrics(
        n_test=overall.images,
        accuracy=overall.share,
        accuracy_interval=(overall.low, overall.high),
        accepted=Accuracy.of(is_right[is_accepted]) if is_accepted.any() else None,
    )


def _labelled(table: Location) -> Iterator[pa.Table]:
    for batch in read_batches(table):
        rows = padded(batch, PredictionTable.schema).select(_COLUMNS)
        if rows["labels"].null_count < len(rows):
            raise InputError("a sample takes one label an image, and this model gives tags")
        yield rows.filter(pc.field("label").is_valid())


def _latest_time(table: Location) -> datetime | None:
    """None if an earlier release wrote all the rows."""
    times = (pc.max(rows["scored_at"]).as_py() for rows in _labelled(table))
    return max(filter(None, times), default=None)

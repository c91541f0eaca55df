"""Predictions as a CSV file for review. With its labels corrected, it is a training manifest."""

import csv
import io
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.manifest import as_cell
from spark_bovw.config.mistakes import suggestion
from spark_bovw.errors import InputError

MAX_ROWS = 1_048_575  # A spreadsheet shows no more under a header, and drops the rest on saving.


def choose_rows(
    predictions: pa.Table, labels: Sequence[str], least_confident: int | None, below: float | None
) -> pa.Table:
    """With no filter, every row, the rejected images included."""
    known = predictions["label"].unique().drop_null().to_pylist()
    for label in set(labels) - set(known):
        raise InputError(f"no image has the label {label!r}{suggestion(label, known)}")
    rows = predictions.filter(pc.field("label").isin(list(labels))) if labels else predictions
    if below is not None or least_confident is not None:
        rows = rows.filter(pc.field("probability") < (2.0 if below is None else below))
        rows = rows.sort_by("probability")[:least_confident]
    if len(rows) > MAX_ROWS:
        raise InputError(
            f"that is {len(rows):,} rows, and a spreadsheet holds {MAX_ROWS:,}; "
            "narrow it with --label, --below or --least-confident"
        )
    return rows


def as_csv(rows: pa.Table) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(["path", "label", "probability", "runner_up", "reason"])
    for batch in rows.to_batches(8192):
        for row in batch.to_pylist():
            runner_up = "".join((row["top_labels"] or [])[1:2])
            probability = "" if row["label"] is None else f"{row['probability']:.3f}"
            path, label, other = map(as_cell, (row["location"], row["label"] or "", runner_up))
            writer.writerow([path, label, probability, other, row["reason"]])
    return text.getvalue().encode("utf-8-sig")  # Excel needs the mark to read UTF-8.

"""Predictions as a CSV file for review. With its labels corrected, it is a training manifest."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.spreadsheet import as_csv
from spark_bovw.common.types import Json
from spark_bovw.config.mistakes import suggestion
from spark_bovw.errors import InputError
from spark_bovw.store.tables import first_rows

MAX_ROWS = 1_048_575  # A spreadsheet shows no more under a header, and drops the rest on saving.


def choose_rows(
    predictions: Iterable[pa.Table],
    labels: Sequence[str],
    least_confident: int | None,
    below: float | None,
) -> tuple[pa.Table, int]:
    """With no filter, every row, the rejected images included. Also gives how many there were."""
    is_ranked, known = below is not None or least_confident is not None, set[str]()
    condition = pc.field("label").isin(list(labels)) if labels else pc.scalar(True)
    if is_ranked:
        condition &= pc.field("probability") < (2.0 if below is None else below)
    total = matching = 0

    def candidates() -> Iterator[pa.Table]:
        nonlocal total, matching
        for rows in predictions:
            known.update(rows["label"].unique().drop_null().to_pylist())
            chosen = rows.filter(condition)
            total, matching = total + len(rows), matching + len(chosen)
            if min(matching, least_confident or matching) > MAX_ROWS:
                raise InputError(
                    f"that is more than the {MAX_ROWS:,} rows that a spreadsheet holds; "
                    "narrow it with --label, --below or --least-confident"
                )
            yield chosen

    order = [(name, "ascending") for name in ("probability", "image_id")[not is_ranked :]]
    rows = first_rows(candidates(), order, least_confident or MAX_ROWS)
    for label in set(labels) - known:
        raise InputError(f"no image has the label {label!r}{suggestion(label, sorted(known))}")
    return rows, total


def exported(rows: pa.Table) -> bytes:
    """Test predictions also have their `true_label`."""
    extra = ["true_label"] if "true_label" in rows.column_names else []

    def cells(row: Json) -> list[str | None]:
        runner_up = "".join((row.get("top_labels") or [])[1:2])
        probability = None if row["label"] is None else f"{row['probability']:.3f}"
        rest = map(row.get, ("reason", *extra))
        return [row["location"], row["label"], probability, runner_up, *rest]

    listed = (row for batch in rows.to_batches(8192) for row in batch.to_pylist())
    return as_csv(
        ["path", "label", "probability", "runner_up", "reason", *extra], map(cells, listed)
    )

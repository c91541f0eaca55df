"""Predictions as a CSV file for review. With its labels corrected, it is a training manifest."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.archive.label_tables.columns import EXPORTED, SEPARATOR
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, as_csv
from spark_bovw.common.arrow import first_rows, mask_of, padded
from spark_bovw.common.types import Json, Mask
from spark_bovw.config.mistakes import suggestion
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.train.scoring import RANKING


def choose_rows(
    predictions: Iterable[pa.Table],
    labels: Sequence[str],
    least_confident: int | None,
    below: float | None,
    decisions: Sequence[str] = (),
) -> tuple[pa.Table, int]:
    """Return the rows that pass the filters, and the number of rows before filtering.

    With no filter that is every row, including those of rejected images.
    """
    is_ranked, known = below is not None or least_confident is not None, set[str]()
    condition = pc.field("decision").isin(list(decisions)) if decisions else pc.scalar(True)
    if is_ranked:
        condition &= pc.field("probability") < (2.0 if below is None else below)
    total = matching = 0

    def candidates() -> Iterator[pa.Table]:
        nonlocal total, matching
        for rows in (padded(each, RANKING) for each in predictions):
            if decisions and rows["decision"].null_count > rows["label"].null_count:
                raise InputError(
                    "these rows have no decision, as a model of an earlier release wrote them; "
                    "train again"
                )
            known.update(rows["label"].unique().drop_null().to_pylist())
            known.update(pc.list_flatten(rows["labels"]).unique().to_pylist())
            chosen = (rows.filter(_has_one(rows, labels)) if labels else rows).filter(condition)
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


def exported(rows: pa.Table, folder: Location) -> bytes:
    """Format rows as CSV, with `true_label` for test predictions and all tags in one cell."""
    extra = ["reason", "decision", "novelty", *{"true_label"} & {*rows.column_names}]
    extra += [EXPORTED, *[SEPARATOR] * (rows["labels"].null_count < len(rows))]
    separator = _separator(rows)

    def cells(row: Json) -> list[str | None]:
        for name in ("label", "true_label"):
            if (tags := row.get(f"{name}s")) is not None:
                row[name] = separator.join(tags) or separator
        # Flaws' novelties are all just under 1, so they need more digits.
        for name, digits in (("probability", 3), ("novelty", 7)):
            row[name] = None if row[name] is None else f"{row[name]:.{digits}f}"
        row |= {EXPORTED: row["label"], SEPARATOR: separator}
        runner_up = "".join((row["top_labels"] or [])[1:2])
        return [row["location"], row["label"], row["probability"], runner_up, *map(row.get, extra)]

    listed = (row for batch in rows.to_batches(8192) for row in batch.to_pylist())
    return as_csv(["path", "label", "probability", "runner_up", *extra], map(cells, listed), folder)


def _has_one(rows: pa.Table, labels: Sequence[str]) -> Mask:
    is_named = pc.is_in(rows["label"], pa.array(labels)).to_numpy()
    mask: Mask = mask_of(rows["labels"], labels).any(axis=1) | (
        is_named & rows["labels"].is_null().to_numpy()
    )
    return mask


def _separator(rows: pa.Table) -> str:
    """Choose a separator that occurs in no tag."""
    tags = "".join(pc.list_flatten(rows["labels"]).unique().to_pylist())
    return next((mark for mark in ";|/&" if mark not in tags), "~|~")

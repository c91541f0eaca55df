"""Label tables, laid over the labels that entries already have."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from spark_bovw.archive.addresses import FOUND
from spark_bovw.archive.entries import IGNORED, MAYBE_UNTOUCHED, UNTOUCHED, Entry, from_table
from spark_bovw.archive.label_tables.columns import NOT_SHOWN
from spark_bovw.archive.layouts.layout import Layout
from spark_bovw.archive.options import IngestOptions
from spark_bovw.common.arrow import Batches, with_columns
from spark_bovw.engine import Table, equals, quoted
from spark_bovw.errors import InputError
from spark_bovw.index.listing import Listing
from spark_bovw.labels.sources import PREDICTED, TABLE

_CHANGES = ("relabelled", "newly_labelled", "added", "unchanged", "missing")
_FIELDS = [name for name in FOUND.names if name != "location"]

# In these expressions, a column that starts with `new_` is from the winning row of the tables.
_IS_PREDICTION = equals("new_detail", UNTOUCHED)
_GIVES_WAY = f"{_IS_PREDICTION} AND label IS NOT NULL"
_DIFFERS = "(coalesce(label, first_label) != new_label OR tables_differ)"
_CHANGE = f"""CASE
    WHEN new_image_id IS NULL THEN NULL
    WHEN new_reason = 'missing' THEN 'missing'
    WHEN {_GIVES_WAY} THEN if(label != new_label, 'overruled', 'unchanged')
    WHEN {_DIFFERS} AND new_detail = '{MAYBE_UNTOUCHED}' THEN 'doubtful'
    WHEN {_DIFFERS} THEN 'relabelled'
    WHEN image_id IS NULL THEN 'added'
    WHEN label IS NULL THEN 'newly_labelled'
    ELSE 'unchanged' END"""
_SOURCE = f"""CASE
    WHEN new_label IS NULL THEN label_source
    WHEN new_detail = '{UNTOUCHED}' THEN coalesce(label_source, '{PREDICTED}')
    WHEN new_detail = '{MAYBE_UNTOUCHED}' THEN coalesce(label_source, '{TABLE}')
    ELSE '{TABLE}' END"""


@dataclass(frozen=True, kw_only=True)
class LabelChanges:
    """What `--labels` did. Without that option, `label_changes` is None."""

    label_changes: dict[str, int] | None = None
    """The number of images for each kind of change."""
    missing_example: str | None = None
    overruled_predictions: int = 0


@dataclass(frozen=True)
class Overlay:
    rows: Table
    """Cached rows of `FOUND` with `label_source`. `is_overlaid` is true if only a table gives the
    row a label, and `is_guess` if that label is a prediction."""
    changes: LabelChanges


def overlay(entries: Table, tables: Sequence[Listing]) -> Overlay:
    """Apply label tables to rows of `FOUND` that have a `label_source`.

    Later tables win, and tables add the images that the entries lack. A prediction that nobody
    edited only labels an image that has no label yet.
    """
    both = entries.select(*FOUND.names, "label_source")
    both = both.join(_winning_rows(tables), "location", how="full")
    is_new = f"image_id IS NULL OR (new_image_id IS NOT NULL AND status = '{IGNORED}')"
    columns = {name: f"if({is_new}, new_{name}, {quoted(name)})" for name in _FIELDS}
    columns["label"] = f"if({_GIVES_WAY}, label, coalesce(new_label, label))"
    columns["split"] = "coalesce(new_split, split)"
    columns["group"] = "coalesce(new_group, `group`)"
    columns["detail"] = f"nullif(nullif({columns['detail']}, '{UNTOUCHED}'), '{MAYBE_UNTOUCHED}')"
    rows = both.select(
        "location",
        **columns,
        change=_CHANGE,
        is_overlaid="new_image_id IS NOT NULL AND label IS NULL",
        is_guess=f"{_IS_PREDICTION} AND label IS NULL",
        label_source=_SOURCE,
    ).cache()
    return Overlay(rows, _changes(rows))


def stated_rows(tables: Sequence[Listing]) -> Table:
    """All the tables' rows, each with the `number` of its table."""
    numbered = []
    for number, table in enumerate(tables):
        rows = under_layout(table.entries(), Layout(), table.options.for_tables)
        numbered.append(rows.with_columns(number=str(number)))
    return Table.union(*numbered)


def under_layout(entries: Table, layout: Layout, options: IngestOptions) -> Table:
    """Rows of `FOUND`, with the labels, splits and groups that a layout reads from their paths."""
    return entries.apply(partial(_under_layout, layout, options), FOUND)


def with_fields(table: pa.Table, entries: Sequence[Entry], *names: str) -> pa.Table:
    """Replace some columns with the fields of the rows' entries."""
    columns = {name: [getattr(entry, name) for entry in entries] for name in names}
    return with_columns(table, **columns)


def _under_layout(layout: Layout, options: IngestOptions, entries: Batches) -> Batches:
    for table in entries:
        found = [layout.labelled(entry, options) for entry in from_table(table)]
        yield with_fields(table, found, "label", "split", "group", "status", "reason")


def _winning_rows(tables: Sequence[Listing]) -> Table:
    """For each image, the last answer of a person, or else the first prediction."""
    is_answer = f"NOT {equals('detail', UNTOUCHED)}"
    answer = f"if({is_answer}, label, NULL)"
    of_image = "OVER (PARTITION BY location)"
    stated = stated_rows(tables).with_columns(
        first_label="first_value(label) OVER (PARTITION BY location ORDER BY number)",
        tables_differ=f"min({answer}) {of_image} != max({answer}) {of_image}",
    )
    rank = f"if({is_answer}, -1 - number, number)"
    winners = stated.first_of_each(["location"], rank, "image_id")
    renamed = {f"new_{name}": quoted(name) for name in _FIELDS}
    return winners.select("location", "first_label", "tables_differ", **renamed)


def _changes(rows: Table) -> LabelChanges:
    found = rows.group_by("change", count="count(*)", example="min(location)").rows()
    counts = Counter({row.change: row.count for row in found})
    examples = {row.change: row.example for row in found}
    if counts["doubtful"]:
        raise InputError(
            f"--labels has predictions that differ from known labels ({counts['doubtful']:,}, such "
            f"as {examples['doubtful']}), but {NOT_SHOWN}"
        )
    counts["unchanged"] += counts["overruled"]
    return LabelChanges(
        label_changes={name: counts[name] for name in _CHANGES},
        missing_example=examples.get("missing"),
        overruled_predictions=counts["overruled"],
    )

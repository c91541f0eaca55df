"""The page on which a person labels images, and the CSV file that stands in for it."""

import shlex
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import NOT_SAFE, as_cell, as_csv, paths_from
from spark_bovw.archive.names import SAMPLE
from spark_bovw.common.arrow import padded, schema_of
from spark_bovw.common.randomness import digest
from spark_bovw.config.settings import Settings
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.report import render
from spark_bovw.report.steps import Step
from spark_bovw.report.thumbnails import thumbnails
from spark_bovw.storage.location import Location

_PIXELS = 500_000_000  # The total for all pictures, which keeps a page under about 50 MB.
_SMALLEST_SIDE = 500
_LARGEST_SIDE = 1600


def review_page(
    rows: pa.Table,
    classes: Sequence[str],
    settings: Settings,
    folder: Location,
    steps: Sequence[Step],
    split: str | None = None,
) -> bytes:
    """Render the page for rows of `ITEM` that have a `suggested` label or a `cluster`.

    If the rows also have a `label`, it is shown as disputed. The page ends each step's command
    with the saved file as `--labels`. That file gives each row the `split`, if there is one.
    """
    path_of = paths_from(folder)
    images = [
        {"name": row["image_id"], "path": path_of(row["location"])}
        | {key: row.get(key) for key in ("label", "suggested", "cluster")}
        for row in rows.to_pylist()
    ]
    side = int(np.clip((_PIXELS / len(rows)) ** 0.5, _SMALLEST_SIDE, _LARGEST_SIDE))
    data = {
        "id": digest(images, rows["hash"].to_pylist()),
        "images": images,
        "pictures": thumbnails(rows, settings, side),
        "cells": [(name, as_cell(name)) for name in dict.fromkeys(classes)],
        "notSafe": NOT_SAFE.pattern,
        "other": OTHER,
        "split": split,
        "areDisputed": "label" in rows.column_names,
    }
    in_folder = shlex.quote(f"{folder}/")
    return render(
        "review/page.html", data=data, folder=str(folder), steps=steps, in_folder=in_folder
    )


def sample_csv(rows: pa.Table, folder: Location) -> bytes:
    lines = ((location, None, SAMPLE) for location in rows["location"].to_pylist())
    return as_csv(["path", "label", "split"], lines, folder)


def review_csv(rows: pa.Table, folder: Location, *, are_guesses: bool) -> bytes:
    """Format rows as CSV. A model's suggestions are labels that are marked as predictions.

    Guesses from class names go in a column `suggested`, and leave the label empty.
    """
    paths = rows["location"].to_pylist()
    suggested = padded(rows, schema_of("suggested"))["suggested"].to_pylist()
    if are_guesses:
        columns = {"path": paths, "label": [None] * len(rows), "suggested": suggested}
    else:
        columns = {"path": paths, "label": suggested, EXPORTED: suggested}
    return as_csv(list(columns), zip(*columns.values(), strict=True), folder)

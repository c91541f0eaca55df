"""The page on which a person labels images. It is one file, and needs no server."""

from collections.abc import Sequence

import pyarrow as pa

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import NOT_SAFE, as_cell, as_csv, paths_from
from spark_bovw.common.randomness import digest
from spark_bovw.config.settings import Settings
from spark_bovw.report.templating import render
from spark_bovw.report.thumbnails import thumbnails
from spark_bovw.storage.location import Location

_SIDE = 400  # What is shown enlarged. A thousand make about 25 MB.


def review_page(
    rows: pa.Table, classes: Sequence[str], settings: Settings, folder: Location
) -> bytes:
    """From rows of `PLACED` with a `suggested` label or a `cluster`, and perhaps a `label`."""
    path_of = paths_from(folder)
    images = [
        {
            "name": row["image_id"],
            "path": path_of(row["location"]),
            "label": row.get("label"),
            "suggested": row.get("suggested"),
            "cluster": row.get("cluster"),
        }
        for row in rows.to_pylist()
    ]
    data = {
        "id": digest(images, rows["hash"].to_pylist()),
        "images": images,
        "pictures": thumbnails(rows, settings, _SIDE),
        "cells": [(name, as_cell(name)) for name in classes],
        "notSafe": NOT_SAFE.pattern,
    }
    return render("review.html", data=data)


def review_csv(rows: pa.Table, folder: Location) -> bytes:
    cells = ((row["location"], *[row.get("suggested")] * 2) for row in rows.to_pylist())
    return as_csv(("path", "label", EXPORTED), cells, folder)

"""A row for each scene or video: its label, and the share of its parts in each class."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from spark_bovw.archive.label_tables.columns import EXPORTED
from spark_bovw.archive.label_tables.spreadsheet import MAX_ROWS, SHARE, as_csv
from spark_bovw.errors import InputError
from spark_bovw.storage.location import Location
from spark_bovw.train.votes import votes_by_source


def source_rows(predictions: Iterable[pa.Table]) -> pa.Table:
    sources = dict(sorted(votes_by_source(predictions).items()))
    if len(sources) > MAX_ROWS:
        raise InputError(f"there are more files than the {MAX_ROWS:,} rows of a spreadsheet")
    votes = sources.values()
    columns: dict[str, Sequence[object]] = {
        "location": [each.location for each in votes],
        "source": list(sources),
        "label": pa.array([each.label for each in votes], pa.string()),
        "parts": [each.counts.total() for each in votes],
        "rejected": [each.rejected for each in votes],
    }
    for name in sorted({name for each in votes for name in each.counts}):
        columns[SHARE + name] = [each.counts[name] / max(1, each.counts.total()) for each in votes]
    return pa.table(columns)


def sources_as_csv(rows: pa.Table, folder: Location) -> bytes:
    """With its labels corrected, the file is a label table for whole scenes and videos."""

    def text(value: object) -> str | None:
        if value is None:
            return None
        return f"{value:.4f}" if isinstance(value, float) else str(value)

    header = ["path", *rows.column_names[1:], EXPORTED]
    lines = ([*map(text, row.values()), row["label"]] for row in rows.to_pylist())
    return as_csv(header, lines, folder)

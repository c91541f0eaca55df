"""What a notebook shows of a result: its figures, and the thumbnails of a few rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.api.results import ResultTable, Summary
from spark_bovw.archive.entries import OK
from spark_bovw.archive.locating import rows_at
from spark_bovw.common.arrow import distinct
from spark_bovw.config.settings import Settings
from spark_bovw.report import render
from spark_bovw.report.figures import thumbnails
from spark_bovw.report.galleries import Figure

IS_READABLE = pc.field("status") == OK

_SHOWN = 18
_BATCHES = 16  # No more of a long table is read to choose the thumbnails.
_LISTED = 12  # values of one figure, such as the counts of the classes
_BOOKKEEPING = ("format", "fingerprint", "rules", "index")


@dataclass(frozen=True, kw_only=True)
class Preview:
    title: str
    path: str | None = None
    figures: Sequence[tuple[str, str]] = ()
    """Names and values."""
    rows: pa.Table | None = None
    """The images to draw. Each has a `location`."""
    captions: Sequence[str] = ()
    """The columns to show under a thumbnail, where the rows have them."""
    settings: Settings | None = None
    """Those under which the pictures are read."""

    def html(self) -> str:
        page = render("notebook.html", preview=self, thumbnails=self._thumbnails())
        return page.decode()

    def _thumbnails(self) -> list[Figure]:
        if self.rows is None or self.settings is None or not len(self.rows):
            return []
        rows = self.rows[:_SHOWN]
        images = rows_at(rows["location"].to_pylist(), self.settings.ingest)
        pictures = thumbnails(images, self.settings)
        names = rows["image_id" if "image_id" in rows.column_names else "location"].to_pylist()
        return [
            Figure(picture, name, self._caption(rows.slice(number, 1)))
            for number, (picture, name) in enumerate(zip(pictures, names, strict=True))
        ]

    def _caption(self, row: pa.Table) -> str:
        values = {name: row[name][0].as_py() for name in self.captions if name in row.column_names}
        return " · ".join(
            _as_text(value) if isinstance(value, str | list) else f"{name} {_as_text(value)}"
            for name, value in values.items()
            if value not in (None, "", [])
        )


def preview_of_query(query: str, result: ResultTable, settings: Settings) -> Preview:
    """Show the flagged images of an audit, whole groups of duplicates, and every topic."""
    rows = sample(result._batches())
    captions = ["label"]
    if query == "audit":
        rows = rows.filter(pc.list_value_length(pc.field("flags")) > 0)
        captions = ["flags"]
    elif query == "duplicates":
        rows = rows.sort_by([("group", "ascending"), ("keep", "descending")])
        captions = ["kind", "keep"]
    elif query == "topics":
        rows = some_of_each(rows, "topic")
        captions = ["topic", "name"]
    return Preview(
        title=query.capitalize(),
        path=result.path,
        figures=figures_of(result.summary),
        rows=rows,
        captions=captions,
        settings=settings,
    )


def sample(batches: Iterable[pa.Table], condition: pc.Expression | None = None) -> pa.Table:
    """The rows near the start of a table that meet a condition."""
    rows = pa.concat_tables(islice(batches, _BATCHES), promote_options="default")
    return rows if condition is None else rows.filter(condition)


def some_of_each(rows: pa.Table, column: str) -> pa.Table:
    """A few rows, among which the values of a column take turns. Equal values stay together."""
    chosen = rows[:0]
    while len(chosen) < _SHOWN and len(rows):
        firsts = distinct(rows, column)
        chosen = pa.concat_tables([chosen, firsts])
        rows = rows.filter(~pc.field("location").isin(firsts["location"].combine_chunks()))
    return chosen[:_SHOWN].sort_by(column)


def figures_of(summary: Summary, names: Sequence[str] | None = None) -> list[tuple[str, str]]:
    """The named values of a summary, or all that mean something to a reader."""
    names = names or [name for name in summary if name not in _BOOKKEEPING]
    figures = [(name, _as_text(summary.get(name))) for name in names]
    return [(name, text) for name, text in figures if text]


def _as_text(value: object) -> str:
    if isinstance(value, Mapping):
        return _listed(f"{name} {_as_text(each)}" for name, each in value.items() if each)
    if isinstance(value, list):
        return _listed(_as_text(each) for each in value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.3f}"
    return "" if value is None else str(value)


def _listed(texts: Iterator[str]) -> str:
    shown = list(islice(texts, _LISTED))
    if next(texts, None) is not None:
        shown.append("…")
    return ", ".join(shown)

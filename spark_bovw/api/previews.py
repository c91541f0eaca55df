"""What a notebook shows of a result: its overview, and the thumbnails of a few rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.api.overviews import Overview
from spark_bovw.archive.locating import rows_at
from spark_bovw.common.arrow import distinct
from spark_bovw.common.randomness import generator
from spark_bovw.config.settings import Settings
from spark_bovw.report import render
from spark_bovw.report.galleries import Figure
from spark_bovw.report.thumbnails import thumbnails

_SHOWN = 18
_BATCHES = 16  # No more of a long table is read to choose the thumbnails.


@dataclass(frozen=True, kw_only=True)
class Gallery:
    rows: pa.Table
    """The first few are drawn. Each has a `location`."""
    settings: Settings
    """Those under which the pictures are read."""
    captions: Sequence[str] = ()
    """The columns to show under a thumbnail, where the rows have them."""

    def figures(self) -> list[Figure]:
        rows = self.rows[:_SHOWN]
        if not len(rows):
            return []
        images = rows_at(rows["location"].to_pylist(), self.settings.ingest)
        pictures = thumbnails(images, self.settings)
        names = rows["image_id" if "image_id" in rows.column_names else "location"].to_pylist()
        return [
            Figure(picture, name, self._caption(number))
            for number, (picture, name) in enumerate(zip(pictures, names, strict=True))
        ]

    def _caption(self, number: int) -> str:
        present = [name for name in self.captions if name in self.rows.column_names]
        texts = [_cell_text(name, self.rows[name][number].as_py()) for name in present]
        return " · ".join(text for text in texts if text)


def preview_html(title: str, overview: Overview, gallery: Gallery | None = None) -> str:
    figures = gallery.figures() if gallery else []
    return render("notebook.html", title=title, overview=overview, figures=figures).decode()


def gallery_of_query(query: str, batches: Iterable[pa.Table], settings: Settings) -> Gallery:
    """Show the flagged images of an audit, whole groups of duplicates, and every topic."""
    rows = sample(batches)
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
    return Gallery(rows=rows, settings=settings, captions=captions)


def sample(batches: Iterable[pa.Table]) -> pa.Table:
    """The rows near the start of a table, shuffled, since neighbours come from one folder."""
    rows = pa.concat_tables(islice(batches, _BATCHES), promote_options="default")
    return rows.take(generator(0, "preview").permutation(len(rows)))


def some_of_each(rows: pa.Table, column: str) -> pa.Table:
    """A few rows, among which the values of a column take turns. Equal values stay together."""
    chosen = rows[:0]
    while len(chosen) < _SHOWN and len(rows):
        firsts = distinct(rows, column)
        chosen = pa.concat_tables([chosen, firsts])
        rows = rows.filter(~pc.field("location").isin(firsts["location"].combine_chunks()))
    return chosen[:_SHOWN].sort_by(column)


def _cell_text(column: str, value: object) -> str | None:
    """Text speaks for itself. Any other value needs its column's name."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, bool):
        return column if value else None
    return f"{column} {value:.3f}" if isinstance(value, float) else f"{column} {value}"

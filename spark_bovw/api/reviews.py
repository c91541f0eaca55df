"""The steps that the `review` methods of an index, a run and predictions share."""

from functools import partial

from spark_bovw.api import choices
from spark_bovw.api.arguments import (
    Overrides,
    Place,
    Places,
    Texts,
    label_tables,
    locations_of,
    output_file,
    texts_of,
)
from spark_bovw.api.previews import Gallery
from spark_bovw.api.results import ResultTable, held_parts
from spark_bovw.api.starting import start_job
from spark_bovw.errors import InputError
from spark_bovw.learning.decisions.rule import OTHER
from spark_bovw.queries.review.job import Picks, Review
from spark_bovw.storage.ownership import write_named

_COLUMNS = ("image_id", "location", "label", "suggested", "cluster")


def class_names(classes: Texts, *, has_model: bool) -> list[str]:
    """The distinct names in a list, or in one text with commas."""
    typed = classes.split(",") if isinstance(classes, str) else texts_of(classes)
    stripped = [name.strip() for name in typed if name.strip()]
    names = list(dict.fromkeys(OTHER if name.lower() == OTHER else name for name in stripped))
    if has_model or len(names) < 2:
        raise InputError(
            "--classes takes two names or more, as in cat,other, with --index and no --model"
        )
    return names


def start_review(out: Place, count: int, labels: Places, overrides: Overrides) -> Review:
    count = choices.TO_REVIEW.checked("count", count)
    given = locations_of(labels)
    settings, engine = start_job(overrides, None)
    file = output_file(out, (".csv", ".html"), *label_tables(given))
    return Review(file=file, count=count, labels=given, settings=settings, engine=engine)


def write_review(review: Review, picks: Picks, *, overwrite: bool) -> ResultTable:
    write_named(review.file, review.formatted(picks), overwrite=overwrite)
    rows = picks.rows.select([name for name in _COLUMNS if name in picks.rows.column_names])
    gallery = Gallery(rows=rows, settings=picks.settings, captions=["label", "suggested"])
    return ResultTable(
        review.file,
        title="To review",
        summary={"images": len(rows)},
        overview=[("images", f"{len(rows):,}"), ("file", str(review.file))],
        parts=partial(held_parts, rows),
        gallery=lambda _: gallery,
    )

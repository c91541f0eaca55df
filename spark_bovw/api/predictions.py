"""A model's predictions for an archive, or for test images."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from spark_bovw.api import choices
from spark_bovw.api.arguments import (
    Overrides,
    Place,
    Places,
    Saved,
    Texts,
    location_of,
    locations_of,
    optional_location,
    output_file,
    texts_of,
)
from spark_bovw.api.overviews import Overview
from spark_bovw.api.results import (
    PartReader,
    ResultTable,
    Summary,
    Tabular,
    held_parts,
    stored_parts,
)
from spark_bovw.api.starting import start_job
from spark_bovw.config.loading import load_settings
from spark_bovw.errors import InputError
from spark_bovw.predict.finding import find_predictions
from spark_bovw.predict.table import SUMMARY
from spark_bovw.storage.location import Location, read_versioned
from spark_bovw.storage.ownership import write_named
from spark_bovw.train.runs import METRICS, REPORT, TEST_PREDICTIONS
from spark_bovw.vision.prepare import Preparation

if TYPE_CHECKING:
    from spark_bovw.api.previews import Gallery
    from spark_bovw.predict.sample import SampleMetrics
    from spark_bovw.train.metrics import EvaluationMetrics


class Predictions(Saved, Tabular):
    """The predictions of `Model.score`, or those for the test images of a run or an evaluation."""

    def __init__(
        self,
        location: Location,
        summary: Summary | None = None,
        overview: Overview = (),
        image: Preparation | None = None,
    ) -> None:
        """`image` is how the model reads pictures, and so how their thumbnails are drawn."""
        super().__init__(location)
        self.overview = overview or [("at", str(location))]
        self._summary = summary
        self._image = image

    @classmethod
    def open(cls, path: Place) -> "Predictions":
        """Refer to the `out` of an earlier job. Nothing is read yet."""
        return cls(location_of(path))

    @property
    def summary(self) -> Summary:
        """The values of `summary.json`, or for test images those of `metrics.json`."""
        if self._summary is None:
            table = find_predictions(self.location)
            name = METRICS if table.name == TEST_PREDICTIONS else SUMMARY
            self._summary = read_versioned(table.parent / name)
        return self._summary

    def export(
        self,
        out: Place,
        *,
        label: Texts = (),
        least_confident: int | None = None,
        below: float | None = None,
        decision: Texts = (),
        by: str = "image",
        source: Texts = (),
        overwrite: bool = False,
    ) -> ResultTable:
        """Write a CSV file to correct and train on, or a .geojson, .tif or .html map of parts."""
        from spark_bovw.predict.export import ENDINGS, RowFilter, export_images, export_sources

        if least_confident is not None:
            least_confident = choices.ANY_COUNT.checked("least_confident", least_confident)
        if below is not None:
            below = choices.checked_share("below", below)
        wanted = RowFilter(
            labels=texts_of(label),
            least_confident=least_confident,
            below=below,
            decisions=_decisions(decision),
            sources=texts_of(source),
        )
        is_by_source = choices.one_of(choices.ExportUnit, "by", by) == choices.ExportUnit.SOURCE
        table = find_predictions(self.location)
        file = output_file(out, (".csv",) if is_by_source else ENDINGS, table)
        if is_by_source:
            exported = export_sources(table, wanted, file)
        else:
            exported = export_images(table, wanted, file, self._image)
        write_named(file, exported.data, overwrite=overwrite)
        rows = exported.rows
        counts = ("rows", f"{len(rows):,} of {exported.total:,}")
        return ResultTable(
            file,
            title="Exported predictions",
            summary={"rows": len(rows), "total": exported.total},
            overview=[counts, *exported.legend, ("file", str(file))],
            parts=partial(held_parts, rows),
            gallery=lambda _: self._gallery(rows[:0] if is_by_source else rows),
        )

    def review(
        self,
        out: Place,
        *,
        model: Place | None = None,
        count: int = 100,
        labels: Places = (),
        decision: Texts = (),
        sample: bool = False,
        since: datetime | str | None = None,
        overwrite: bool = False,
        settings: Overrides = None,
    ) -> ResultTable:
        """Put the images that were not accepted on a .html page to label on, or in a .csv table.

        `sample` takes a random sample instead: of the latest batch, or of all `since` a time.
        """
        from spark_bovw.api.reviews import start_review, write_review
        from spark_bovw.queries.review.job import RandomSample

        if sample and decision:
            raise InputError("--sample draws from all decisions, so leave out --decision")
        if since and not sample:
            raise InputError("--since says which predictions --sample draws from, so give that too")
        decisions = _decisions(decision) or ["review", "unknown"]
        wanted = RandomSample(_time_of(since) if since else None) if sample else decisions
        review = start_review(out, count, labels, settings)
        table = find_predictions(self.location)
        picks = review.of_predictions(table, wanted, optional_location(model))
        return write_review(review, picks, overwrite=overwrite)

    def evaluate(self, labels: Places, *, settings: Overrides = None) -> "SampleMetrics":
        """Compare these predictions with people's answers about a random sample of them."""
        from spark_bovw.predict.sample import sample_metrics
        from spark_bovw.queries.review.job import answered_in, archive_of_predictions

        checked, engine = start_job(settings, None)
        table = find_predictions(self.location)
        archive = archive_of_predictions(table) or table.parent
        answered = answered_in(locations_of(labels), archive, checked.ingest, engine)
        return sample_metrics(table, answered.sample)

    def _parts(self) -> Sequence[PartReader]:
        return stored_parts(find_predictions(self.location))

    def _gallery(self, rows: pa.Table) -> "Gallery":
        from spark_bovw.api.previews import Gallery

        settings = load_settings()
        if self._image:
            settings = settings.model_copy(update={"image": self._image})
        return Gallery(rows=rows, settings=settings, captions=["label", "probability", "decision"])

    def _repr_html_(self) -> str:
        return self.html("Predictions")

    def html(self, title: str) -> str:
        """The overview, and some images of each predicted label."""
        from spark_bovw.api.previews import preview_html, sample, some_of_each

        rows = sample(self._batches()).filter(pc.field("label").is_valid())
        return preview_html(title, self.overview, self._gallery(some_of_each(rows, "label")))


class Evaluation:
    """A model's figures on labelled images."""

    def __init__(
        self, out: Location | None, record: "EvaluationMetrics", image: Preparation
    ) -> None:
        self.metrics: Summary = record.to_json()
        self.overview = record.rows()
        if out:
            self.overview.append(("report", str(out / REPORT)))
        self._out = out
        self._image = image

    @property
    def predictions(self) -> Predictions:
        if self._out is None:
            raise InputError("the predictions were not kept; give evaluate a folder as out")
        return Predictions(self._out, self.metrics, self.overview, self._image)

    def __fspath__(self) -> str:
        return self.predictions.path

    def _repr_html_(self) -> str:
        from spark_bovw.api.previews import preview_html

        if self._out is None:
            return preview_html("Evaluation", self.overview)
        return self.predictions.html("Evaluation")


def _time_of(given: datetime | str) -> datetime:
    """A time with no zone is in UTC, as the pages show times."""
    try:
        time = datetime.fromisoformat(str(given))
    except ValueError as error:
        raise InputError(f"--since takes a time such as 2025-03-09, not {given!r}") from error
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def _decisions(given: Texts) -> list[str]:
    return [choices.one_of(choices.DecisionName, "decision", name) for name in texts_of(given)]

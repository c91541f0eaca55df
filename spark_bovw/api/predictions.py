"""A model's predictions for an archive, or for test images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from spark_bovw.api import choices
from spark_bovw.api.arguments import (
    Overrides,
    Place,
    Places,
    Saved,
    Texts,
    location_of,
    optional_location,
    output_file,
    texts_of,
)
from spark_bovw.api.results import (
    PartReader,
    ResultTable,
    Summary,
    Tabular,
    held_parts,
    stored_parts,
)
from spark_bovw.config.loading import load_settings
from spark_bovw.config.settings import Settings
from spark_bovw.errors import InputError
from spark_bovw.predict.table import SUMMARY, find_predictions
from spark_bovw.storage.location import Location, read_versioned
from spark_bovw.storage.ownership import write_named
from spark_bovw.storage.tables import read_batches
from spark_bovw.train.runs import METRICS, TEST_PREDICTIONS
from spark_bovw.vision.prepare import Preparation

if TYPE_CHECKING:
    from spark_bovw.api.previews import Preview
    from spark_bovw.train.metrics import EvaluationMetrics

_FIGURES = (
    *("accuracy", "mean_class_accuracy", "mean_average_precision", "n_train", "n_test"),
    *("images", "scored", "labels", "decisions", "model_id"),
)
_CAPTIONS = ("label", "probability", "decision")


class Predictions(Saved, Tabular):
    """The predictions of `Model.score`, or those for the test images of a run or an evaluation."""

    def __init__(
        self, location: Location, summary: Summary | None = None, image: Preparation | None = None
    ) -> None:
        """`image` is how the model reads pictures, and so how their thumbnails are drawn."""
        super().__init__(location)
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
        overwrite: bool = False,
    ) -> ResultTable:
        """Write a CSV file, which you can correct and give to `Run.train` as `labels`."""
        from spark_bovw.predict.export import choose_rows, exported

        if least_confident is not None:
            least_confident = choices.ANY_COUNT.checked("least_confident", least_confident)
        if below is not None:
            below = choices.checked_share("below", below)
        decisions = _decisions(decision)
        table = find_predictions(self.location)
        file = output_file(out, (".csv",), table)
        rows, total = choose_rows(
            read_batches(table), texts_of(label), least_confident, below, decisions
        )
        write_named(file, exported(rows, file.parent), overwrite=overwrite)
        summary = {"rows": len(rows), "total": total}
        return ResultTable(file, summary, partial(held_parts, rows), self._preview_of_export)

    def review(
        self,
        out: Place,
        *,
        model: Place | None = None,
        count: int = 100,
        labels: Places = (),
        decision: Texts = (),
        overwrite: bool = False,
        settings: Overrides = None,
    ) -> ResultTable:
        """Put the images that were not accepted on a .html page to label on, or in a .csv table."""
        from spark_bovw.api.reviews import start_review, write_review

        decisions = _decisions(decision) or ["review", "unknown"]
        review = start_review(out, count, labels, settings)
        table = find_predictions(self.location)
        picks = review.of_predictions(table, decisions, optional_location(model))
        return write_review(review, picks, overwrite=overwrite)

    def _parts(self) -> Sequence[PartReader]:
        return stored_parts(find_predictions(self.location))

    def _preview(self) -> "Preview":
        from spark_bovw.api.previews import Preview, figures_of, sample, some_of_each

        rows = sample(self._batches(), pc.field("label").is_valid())
        return Preview(
            title="Predictions",
            path=self.path,
            figures=figures_of(self.summary, _FIGURES),
            rows=some_of_each(rows, "label"),
            captions=_CAPTIONS,
            settings=self._to_draw(),
        )

    def _preview_of_export(self, result: ResultTable) -> "Preview":
        from spark_bovw.api.previews import Preview, figures_of

        return Preview(
            title="Exported predictions",
            path=result.path,
            figures=figures_of(result.summary),
            rows=result.to_arrow(),
            captions=_CAPTIONS,
            settings=self._to_draw(),
        )

    def _to_draw(self) -> Settings:
        usual = load_settings()
        return usual.model_copy(update={"image": self._image}) if self._image else usual


class Evaluation:
    """A model's figures on labelled images."""

    def __init__(
        self, out: Location | None, record: "EvaluationMetrics", image: Preparation
    ) -> None:
        self.metrics: Summary = record.as_json()
        self._record = record
        self._out = out
        self._image = image

    @property
    def predictions(self) -> Predictions:
        if self._out is None:
            raise InputError("the predictions were not kept; give evaluate a folder as out")
        return Predictions(self._out, self.metrics, self._image)

    def __fspath__(self) -> str:
        return self.predictions.path

    def _repr_html_(self) -> str:
        return metrics_html("Evaluation", self._out, self.metrics, self._image)


def metrics_html(title: str, out: Location | None, metrics: Summary, image: Preparation) -> str:
    """The headline figures, and some test images where `out` has them."""
    from spark_bovw.api.previews import Preview, figures_of

    if out and metrics["n_test"]:
        return replace(Predictions(out, metrics, image)._preview(), title=title).html()
    path = str(out) if out else None
    return Preview(title=title, path=path, figures=figures_of(metrics, _FIGURES)).html()


def _decisions(given: Texts) -> list[str]:
    return [choices.one_of(choices.DecisionName, "decision", name) for name in texts_of(given)]

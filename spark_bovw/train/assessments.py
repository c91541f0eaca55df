"""Assessing models that give classes or tags, and choosing any model's assessment."""

from collections.abc import Mapping

import pyarrow.compute as pc

from spark_bovw.common.console import log
from spark_bovw.config.mistakes import suggestion
from spark_bovw.engine import Table
from spark_bovw.errors import InputError
from spark_bovw.learning.flaws.predictor import FlawPredictor
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import Location
from spark_bovw.train.assessment import Assessment
from spark_bovw.train.flaws.assessment import FlawAssessment
from spark_bovw.train.metrics import Metrics
from spark_bovw.train.report.mistakes import MistakeKind
from spark_bovw.train.report.sections import ClassCharts, class_charts
from spark_bovw.train.tallies import ClassTally, TagTally, Tally

_MISTAKES = 24
_UNKNOWN_LABELS = 10  # how many are warned of


def assessment_of(predictor: Predictor) -> Assessment:
    if isinstance(predictor, FlawPredictor):
        return FlawAssessment(predictor)
    return TagAssessment(predictor) if predictor.is_tagger else ClassAssessment(predictor)


class ClassAssessment(Assessment):
    template = "classes.html"
    learns_from_review = True

    def tally(self, sizes: Mapping[str, int], images: Location) -> Tally:
        unknown = _unknown_labels(self.predictor, sizes, images, "counts as a class, all wrong")
        return ClassTally([*self.predictor.classes, *unknown])

    def mistake_kinds(self) -> list[MistakeKind]:
        return [MistakeKind(pc.field("label") != pc.field("true_label"), _MISTAKES)]

    def charts(self, metrics: Metrics, predictions: Location) -> ClassCharts | None:
        return class_charts(metrics, predictions) if metrics.figures.n_test else None


class TagAssessment(Assessment):
    template = "tags.html"
    true_labels = "explode(true_labels)"

    def with_truth(self, images: Table) -> Table:
        return images.with_columns(true_label="first_tag", true_labels="labels")

    def tally(self, sizes: Mapping[str, int], images: Location) -> Tally:
        _unknown_labels(self.predictor, sizes, images, "is left out")
        return TagTally(self.predictor.classes)

    def mistake_kinds(self) -> list[MistakeKind]:
        return []


def _unknown_labels(
    predictor: Predictor, sizes: Mapping[str, int], images: Location, fate: str
) -> list[str]:
    """Return the labels that the model lacks, and warn of their fate. Raise if it lacks all."""
    unknown = sorted(sizes.keys() - predictor.classes)
    if len(unknown) == len(sizes):
        raise InputError(
            f"{images} has none of the model's classes: it has {unknown[:5]}, "
            f"and the model has {list(predictor.classes[:5])}"
        )
    for label in unknown[:_UNKNOWN_LABELS]:
        hint = suggestion(label, predictor.classes)
        log.warning("unknown label %r %s (%d)%s", label, fate, sizes[label], hint)
    return unknown

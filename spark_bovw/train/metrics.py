"""`metrics.json`, of a run or of `evaluate --model`: a model's figures, and what they rest on."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spark_bovw.common import alarms
from spark_bovw.common.console import printable
from spark_bovw.common.records import INLINE, to_json
from spark_bovw.common.types import Json
from spark_bovw.index.census import Census
from spark_bovw.learning.figures import Accuracies, Figures, Measure, SummaryRow
from spark_bovw.storage.location import FORMAT
from spark_bovw.train.auto.choice import Choice
from spark_bovw.train.stage_records import ExactCopies
from spark_bovw.train.votes import SourceAccuracy


@dataclass(frozen=True)
class Headline:
    n_test: int
    shares: Mapping[str, float | None]
    """As `Figures.shares`."""

    def to_json(self) -> Json:
        return {"n_test": self.n_test, **self.shares}


@dataclass(frozen=True, kw_only=True)
class NearCopies:
    """The test images that have a near copy in training."""

    count: int
    are_left_out: bool
    with_them: Headline
    without_them: Headline

    def row(self, measures: list[Measure]) -> SummaryRow:
        """The figures that are not the headline ones."""
        side = "with" if self.are_left_out else "without"
        other = self.with_them if self.are_left_out else self.without_them
        parts = [f"{m.title} {other.shares[m.key]:.2%}" for m in measures] if other.n_test else []
        return f"{side} near copies", ", ".join([*parts, f"{other.n_test:,} test images"])

    def to_json(self) -> Json:
        return {
            "count": self.count,
            "are_left_out": self.are_left_out,
            "with": self.with_them.to_json(),
            "without": self.without_them.to_json(),
        }


@dataclass(frozen=True, kw_only=True)
class AgainstEarlier:
    """This model and the earlier run's, on the test images that neither trained on."""

    model_id: str
    """The earlier model's."""
    n_test: int
    before: Accuracies
    after: Accuracies
    mended: int
    """The images that only this model gets right."""
    broken: int
    """Those that only the earlier one does."""

    def rows(self) -> list[SummaryRow]:
        def accuracy(of: Accuracies) -> Measure:
            return Measure("accuracy", "accuracy", of.accuracy, interval=of.accuracy_interval)

        basis = f"{self.model_id}, on {self.n_test:,} test images that neither trained on"
        changes = f"{self.mended:,} mistakes corrected, {self.broken:,} new ones"
        return [
            ("earlier model", basis),
            ("  its accuracy", str(accuracy(self.before))),
            ("  this model's", f"{accuracy(self.after)}; {changes}"),
        ]


@dataclass(frozen=True, kw_only=True)
class Metrics:
    engine: str | None
    """Formats 1 and 2 did not say."""
    model_id: str
    figures: Figures
    census: Census = field(metadata=INLINE)
    unlabelled: int
    near_copies: NearCopies | None = None
    by_source: SourceAccuracy | None = None

    def to_json(self) -> Json:
        """The values of `metrics.json`."""
        header = {"format": FORMAT, "engine": self.engine, "model_id": self.model_id}
        by_source = {"by_source": to_json(self.by_source)} if self.by_source else {}
        return header | by_source | self._facts_to_json() | to_json(self.figures)

    def _facts_to_json(self) -> Json:
        return to_json(self.census) | {"unlabelled": self.unlabelled}

    def rows(self) -> list[SummaryRow]:
        """The table that the command ends with."""
        figures = self.figures
        tested = ("test images", f"{figures.n_test:,}")
        headline = figures.headline_rows()
        if self.by_source:
            headline = [*headline, self.by_source.row()]
        return [*headline, tested, *self._test_set_rows(), *figures.decision_rows()]

    def _test_set_rows(self) -> list[SummaryRow]:
        return [self.near_copies.row(self.figures.measures)] if self.near_copies else []

    def warn_of_one_class(self) -> None:
        figures = self.figures
        alarms.warn_of_one_class(figures.predicted_counts(), "predictions", figures.usual_label)


@dataclass(frozen=True, kw_only=True)
class EvaluationMetrics(Metrics):
    seen_in_training: int

    def _facts_to_json(self) -> Json:
        return super()._facts_to_json() | {"seen_in_training": self.seen_in_training}

    def rows(self) -> list[SummaryRow]:
        recalls = [
            (f"recall of {printable(name)}", f"{each.recall:.2%} of {each.support:,}")
            for name, each in self.figures.tested_classes.items()
        ]
        return [*super().rows(), *recalls, ("images", str(self.census.images))]

    def _test_set_rows(self) -> list[SummaryRow]:
        seen = self.seen_in_training
        return [("seen in training", f"{seen:,}, left out")] if seen else []


@dataclass(frozen=True, kw_only=True)
class RunMetrics(Metrics):
    """What a run has for every kind of model."""

    n_train: int
    solver: str | None
    c: float | None
    strangers: float | None
    described: int
    """How many images this run had to describe, since no earlier one had."""
    duplicates: ExactCopies
    label_changes: Mapping[str, int] | None

    def _facts_to_json(self) -> Json:
        values = super()._facts_to_json()
        del values["rejected_examples"]  # A run has them in its inventory.
        return values | {
            "n_train": self.n_train,
            "solver": self.solver,
            "c": self.c,
            "strangers": self.strangers,
            "described": self.described,
            "duplicates": to_json(self.duplicates),
            "label_changes": self.label_changes,
        }


@dataclass(frozen=True, kw_only=True)
class SvmMetrics(RunMetrics):
    weights: Mapping[str, float]
    earlier: AgainstEarlier | None
    chosen: Choice | None = None

    def _facts_to_json(self) -> Json:
        return super()._facts_to_json() | {
            "near_copies": self.near_copies.to_json() if self.near_copies else None,
            "weights": self.weights,
            "earlier": to_json(self.earlier) if self.earlier else None,
            "chosen": to_json(self.chosen) if self.chosen else None,
        }

    def rows(self) -> list[SummaryRow]:
        weights = ", ".join(f"{name} {weight:.2f}" for name, weight in self.weights.items())
        return [
            *super().rows(),
            ("classes", f"{len(self.figures.classes):,}"),
            ("training images", f"{self.n_train:,}"),
            *([("recipe", self.chosen.summary)] if self.chosen else ()),
            ("weights", weights),
            ("described", f"{self.described:,}"),
            *(self.earlier.rows() if self.earlier else ()),
        ]

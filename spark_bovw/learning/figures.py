"""What a model achieved on test images. The records' fields are keys of `metrics.json`.

`Figures` is what every kind of model has. `ClassFigures` is here, and `TagFigures` and
`FlawFigures` are with the rest of their kinds.
"""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spark_bovw.common.console import counted
from spark_bovw.common.types import Integers
from spark_bovw.learning.decisions.rule import ACCEPT, REVIEW, UNKNOWN
from spark_bovw.learning.metrics import confusion_of, interval_of, interval_text, mean_share

Interval = tuple[float, float]
SummaryRow = tuple[str, str]
"""A name and a text, in the table that a command ends with."""


class Outcome(NamedTuple):
    """How many test images of one class got one label and decision."""

    true_label: str
    label: str
    decision: str | None
    images: int


@dataclass(frozen=True)
class Measure:
    """One headline figure, as the mean over the repeats."""

    key: str
    """Its key in `metrics.json`."""
    title: str
    mean: float | None
    std: float | None = None
    interval: Interval | None = None
    repeats: int = 1

    def __str__(self) -> str:
        text = f"{self.mean:.2%}"
        if self.std is not None:
            text += f" +- {100 * self.std:.2f} over {self.repeats} splits"
        if self.interval:
            text += f" ({interval_text(*self.interval)})"
        return text


@dataclass(frozen=True)
class RepeatFigures:
    accuracy: float
    mean_class_accuracy: float


@dataclass(frozen=True)
class Accuracies:
    """Both accuracies of a confusion matrix, with their 95% intervals."""

    accuracy: float
    accuracy_interval: Interval
    mean_class_accuracy: float
    mean_class_accuracy_interval: Interval

    @classmethod
    def of(cls, confusion: Integers, repeats: int = 1) -> "Accuracies":
        """Repeats test the same images again, so they count as one test set of their mean size."""
        right = confusion.diagonal() / repeats
        sizes = confusion.sum(axis=1) / repeats
        all_right = np.array([confusion.trace() / repeats])
        all_images = np.array([confusion.sum() / repeats])
        return cls(
            accuracy=mean_share(all_right, all_images),
            accuracy_interval=interval_of(all_right, all_images),
            mean_class_accuracy=mean_share(right, sizes),
            mean_class_accuracy_interval=interval_of(right, sizes),
        )


@dataclass(frozen=True)
class PerClass:
    precision: float | None
    recall: float | None
    f1: float | None
    support: int

    @staticmethod
    def of(right: int, actual: int, claimed: int) -> "PerClass":
        return PerClass(
            precision=_ratio(right, claimed),
            recall=_ratio(right, actual),
            f1=_ratio(2 * right, actual + claimed),
            support=int(actual),
        )

    @property
    def merit(self) -> float:
        return self.recall or 0


@dataclass(frozen=True)
class DecisionCounts:
    accept: int
    review: int
    unknown: int
    wrong: int
    """How many of the accepted images have a wrong label."""


@dataclass(frozen=True)
class DecisionFigures(DecisionCounts):
    per_class: Mapping[str, DecisionCounts]
    """By the true label."""
    accepted_as: Mapping[str, int]
    """By the predicted label."""


@dataclass(frozen=True, kw_only=True)
class Figures(ABC):
    """A share is None where there was no test image."""

    n_test: int
    """The number of the first repeat's test images."""
    accuracy: float | None
    accuracy_std: float | None
    mean_class_accuracy: float | None
    mean_class_accuracy_std: float | None
    repeats: Sequence[RepeatFigures]
    classes: Sequence[str]
    per_class: Mapping[str, PerClass]
    """These pool all repeats."""

    @property
    @abstractmethod
    def measures(self) -> list[Measure]:
        """The headline figures."""

    @property
    def merit(self) -> float:
        """The one figure by which `publish` compares models."""
        return self.mean_class_accuracy or 0

    @property
    def shares(self) -> dict[str, float | None]:
        """Each mean over the repeats, by its key."""
        return {"accuracy": self.accuracy, "mean_class_accuracy": self.mean_class_accuracy}

    @property
    def tested_classes(self) -> dict[str, PerClass]:
        return {name: each for name, each in self.per_class.items() if each.support}

    def predicted_counts(self) -> dict[str, int]:
        """How often each label was the one that an image got."""
        return {}

    def headline_rows(self) -> list[SummaryRow]:
        return [(each.title, str(each)) for each in self.measures] if self.n_test else []

    def decision_rows(self) -> list[SummaryRow]:
        return []

    @property
    def usual_label(self) -> str | None:
        """The label that nearly all test images may get, with no cause for alarm."""
        return None


@dataclass(frozen=True, kw_only=True)
class ClassFigures(Figures):
    accuracy_interval: Interval | None
    mean_class_accuracy_interval: Interval | None
    confusion_matrix: list[list[int]]
    """Its rows are the true classes."""
    decisions: DecisionFigures | None = None

    @property
    def measures(self) -> list[Measure]:
        over_images = Measure(
            key="accuracy",
            title="accuracy",
            mean=self.accuracy,
            std=self.accuracy_std,
            interval=self.accuracy_interval,
            repeats=len(self.repeats),
        )
        over_classes = Measure(
            key="mean_class_accuracy",
            title="mean class accuracy",
            mean=self.mean_class_accuracy,
            std=self.mean_class_accuracy_std,
            interval=self.mean_class_accuracy_interval,
            repeats=len(self.repeats),
        )
        return [over_images, over_classes]

    def predicted_counts(self) -> dict[str, int]:
        columns = zip(*self.confusion_matrix, strict=True)
        return dict(zip(self.classes, map(sum, columns), strict=True))

    def decision_rows(self) -> list[SummaryRow]:
        found = self.decisions
        if found is None:
            return []
        counts = counted({ACCEPT: found.accept, REVIEW: found.review, UNKNOWN: found.unknown})
        return [("decisions", f"{counts}; {found.wrong:,} accepted wrongly")]


def class_figures(
    classes: Sequence[str], confusions: Sequence[Integers], decisions: DecisionFigures | None = None
) -> ClassFigures:
    """Compute the figures from each repeat's confusion matrix."""
    repeats = [Accuracies.of(confusion) for confusion in confusions]
    over_images = [each.accuracy for each in repeats]
    over_classes = [each.mean_class_accuracy for each in repeats]
    pooled = sum(confusions, np.zeros((len(classes), len(classes)), np.int64))
    typical = Accuracies.of(pooled, len(repeats)) if repeats else None
    counts = zip(classes, pooled.diagonal(), pooled.sum(axis=1), pooled.sum(axis=0), strict=True)
    return ClassFigures(
        n_test=int(confusions[0].sum()) if confusions else 0,
        accuracy=mean_of(over_images),
        accuracy_std=std_of(over_images),
        accuracy_interval=typical.accuracy_interval if typical else None,
        mean_class_accuracy=mean_of(over_classes),
        mean_class_accuracy_std=std_of(over_classes),
        mean_class_accuracy_interval=typical.mean_class_accuracy_interval if typical else None,
        repeats=[RepeatFigures(each.accuracy, each.mean_class_accuracy) for each in repeats],
        classes=list(classes),
        per_class={
            name: PerClass.of(right, actual, claimed) for name, right, actual, claimed in counts
        },
        confusion_matrix=pooled.tolist(),
        decisions=decisions,
    )


def confusion_among(outcomes: Sequence[Outcome], classes: Sequence[str]) -> Integers:
    numbers = {name: number for number, name in enumerate(classes)}
    truth = np.array([numbers[each.true_label] for each in outcomes])
    predicted = np.array([numbers[each.label] for each in outcomes])
    counts = np.array([each.images for each in outcomes])
    return confusion_of(truth, predicted, len(classes), counts)


def decision_figures(outcomes: Iterable[Outcome]) -> DecisionFigures | None:
    """Count the decisions. Return None if the model made none."""
    by_class: dict[str, Counter[str]] = defaultdict(Counter)
    accepted_as: Counter[str] = Counter()
    for each in outcomes:
        if each.decision:
            by_class[each.true_label][each.decision] += each.images
        if each.decision == ACCEPT:
            accepted_as[each.label] += each.images
            if each.label != each.true_label:
                by_class[each.true_label]["wrong"] += each.images
    if not by_class:
        return None
    return DecisionFigures(
        **vars(_decision_counts(sum(by_class.values(), Counter()))),
        per_class={name: _decision_counts(by_class[name]) for name in sorted(by_class)},
        accepted_as=dict(sorted(accepted_as.items())),
    )


def mean_of(values: Sequence[float]) -> float | None:
    return float(np.mean(values)) if values else None


def std_of(values: Sequence[float]) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None


def _decision_counts(counts: Counter[str]) -> DecisionCounts:
    return DecisionCounts(counts[ACCEPT], counts[REVIEW], counts[UNKNOWN], counts["wrong"])


def _ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None

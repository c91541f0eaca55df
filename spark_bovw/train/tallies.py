"""The metrics of scored test images, from counts that the engine aggregates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from spark_bovw.common.types import Integers, Json
from spark_bovw.engine import Row, Table, count_of, equals, literal
from spark_bovw.learning.decisions.normality import FLAWED
from spark_bovw.learning.flaws import flaw_figures
from spark_bovw.learning.metrics import confusion_of, decision_figures, summarise
from spark_bovw.learning.partitions import Sums
from spark_bovw.learning.tags import summarise_tags
from spark_bovw.train.tags import sums_of

_HEADLINES = ("n_test", "accuracy", "mean_class_accuracy", "mean_average_precision")
_MOSTLY_COPIES = 0.8  # Past this share, the other images are largely copies that were not found.
_STEPS = 100_000  # Novelty is rounded to so many steps, to bound the rows that the driver collects.


@dataclass
class Tally:
    """The outcomes of each repeat's test images."""

    classes: Sequence[str]
    untrained: Sequence[str]
    are_tags: bool
    outcomes: list[list[Any]] = field(default_factory=list)
    sums: list[Sums] = field(default_factory=list)

    def add(self, tested: Table) -> None:
        if self.are_tags:
            self.sums.append(sums_of(tested, self.classes))
        else:
            counts = tested.group_by("true_label", "label", "decision", count="count(*)")
            self.outcomes.append(counts.rows())

    def figures(self) -> Json:
        if self.are_tags:
            return summarise_tags(self.classes, self.sums)
        classes = [*self.classes, *self.untrained]
        decided = decision_figures(chain.from_iterable(self.outcomes))
        confusions = [confusion(each, classes) for each in self.outcomes]
        return summarise(classes, confusions) | {"decisions": decided}


class SplitTally:
    """The outcomes of a split's test images, with and without those that have a near copy.

    Where we chose the split, the figures without are the headline ones.
    """

    def __init__(
        self, classes: Sequence[str], untrained: Sequence[str], are_tags: bool, leaves_out: bool
    ) -> None:
        self._leaves_out = leaves_out
        self._with = Tally(classes, untrained, are_tags)
        self._without = Tally(classes, untrained, are_tags)
        self._counts: list[Row] = []

    def counted(self, tested: Table) -> Table:
        return tested.where("NOT has_near_copy") if self._leaves_out else tested

    def add(self, tested: Table) -> None:
        counts = tested.totals(images="count(*)", copies=count_of("has_near_copy"))
        self._counts.append(counts)
        self._with.add(tested)
        if _unrelated(counts) and _unrelated(self._counts[0]):
            self._without.add(tested.where("NOT has_near_copy"))

    def figures(self) -> Json:
        if not any(each.copies for each in self._counts):
            return self._with.figures() | {"near_copies": None}
        images, copies = self._counts[0]
        both = {
            "with": self._with.figures() | {"n_test": images},
            "without": self._without.figures() | {"n_test": _unrelated(self._counts[0])},
        }
        near_copies = {"count": copies, "are_left_out": self._leaves_out}
        for name, figures in both.items():
            near_copies[name] = {key: figures[key] for key in _HEADLINES if key in figures}
        return both["without" if self._leaves_out else "with"] | {"near_copies": near_copies}


def _unrelated(counts: Row) -> int:
    """How many test images can be trusted to have no near copy."""
    return 0 if counts.copies >= _MOSTLY_COPIES * counts.images else counts.images - counts.copies


class FlawTally(Tally):
    """The outcomes for a flaw model. For accuracy, all defects count as one class."""

    def __init__(self, normal: str) -> None:
        super().__init__((normal, FLAWED), (), are_tags=False)
        self._counts: list[Any] = []

    def add(self, tested: Table) -> None:
        is_good = equals("true_label", self.classes[0])
        super().add(tested.with_columns(true_label=f"if({is_good}, true_label, {literal(FLAWED)})"))
        stepped = tested.with_columns(novelty=f"rint(novelty * {_STEPS})")
        self._counts += stepped.group_by("true_label", "label", "novelty", count="count(*)").rows()

    def figures(self) -> Json:
        return super().figures() | {"flaws": flaw_figures(self._counts, self.classes[0])}


def confusion(counts: Sequence[Sequence[str | int]], classes: Sequence[str]) -> Integers:
    """Build a confusion matrix from rows of (true label, predicted label, ..., count)."""
    numbers: dict[object, int] = {name: number for number, name in enumerate(classes)}
    truth, predicted = (np.array([numbers[row[n]] for row in counts]) for n in (0, 1))
    return confusion_of(truth, predicted, len(classes), np.array([row[-1] for row in counts]))

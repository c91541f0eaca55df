"""The metrics of scored test images, from counts that the engine aggregates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from spark_bovw.common.types import Integers, Json
from spark_bovw.engine import Table, equals, literal
from spark_bovw.learning.decisions.normality import FLAWED
from spark_bovw.learning.flaws import flaw_figures
from spark_bovw.learning.metrics import confusion_of, decision_figures, summarise
from spark_bovw.learning.partitions import Sums
from spark_bovw.learning.tags import summarise_tags
from spark_bovw.train.tags import sums_of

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

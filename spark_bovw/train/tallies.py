"""The figures of scored test images, from counts that the engine aggregates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Protocol

from spark_bovw.engine import Table, count_of
from spark_bovw.learning.figures import (
    ClassFigures,
    Figures,
    Outcome,
    class_figures,
    confusion_among,
    decision_figures,
)
from spark_bovw.learning.tag_figures import TagCounts, TagFigures, tag_figures
from spark_bovw.train.metrics import Headline, NearCopies
from spark_bovw.train.tags import count_tags

_MOSTLY_COPIES = 0.8  # Past this share, the other images are largely copies that were not found.


class Tally(Protocol):
    def add(self, tested: Table) -> None:
        """Count one repeat's test images, which are rows of `TESTED`."""

    def figures(self) -> Figures: ...


@dataclass
class ClassTally:
    classes: Sequence[str]
    """The model's, and then those that only the test images have."""
    repeats: list[list[Outcome]] = field(default_factory=list)

    def add(self, tested: Table) -> None:
        counts = tested.group_by("true_label", "label", "decision", images="count(*)")
        self.repeats.append([Outcome(**row._asdict()) for row in counts.rows()])

    def figures(self) -> ClassFigures:
        confusions = [confusion_among(outcomes, self.classes) for outcomes in self.repeats]
        decisions = decision_figures(chain.from_iterable(self.repeats))
        return class_figures(self.classes, confusions, decisions)


@dataclass
class TagTally:
    tags: Sequence[str]
    repeats: list[TagCounts] = field(default_factory=list)

    def add(self, tested: Table) -> None:
        self.repeats.append(count_tags(tested, self.tags))

    def figures(self) -> TagFigures:
        return tag_figures(self.tags, self.repeats)


class _CopyCount(NamedTuple):
    images: int
    copies: int

    @property
    def has_unrelated(self) -> bool:
        """Whether the other test images can be trusted to have no near copy."""
        return self.copies < _MOSTLY_COPIES * self.images


class SplitTally:
    """Counts a split's test images twice: with and without those that have a near copy."""

    def __init__(self, new_tally: Callable[[], Tally], *, leaves_out: bool) -> None:
        """With `leaves_out`, the figures without near copies are the headline ones."""
        self._leaves_out = leaves_out
        self._with = new_tally()
        self._without = new_tally()
        self._counts: list[_CopyCount] = []

    def counted(self, tested: Table) -> Table:
        """The test images that the headline figures count."""
        return tested.where("NOT has_near_copy") if self._leaves_out else tested

    def add(self, tested: Table) -> None:
        totals = tested.totals(images="count(*)", copies=count_of("has_near_copy"))
        count = _CopyCount(totals.images, totals.copies)
        self._counts.append(count)
        self._with.add(tested)
        if count.has_unrelated and self._counts[0].has_unrelated:
            self._without.add(tested.where("NOT has_near_copy"))

    def figures(self) -> tuple[Figures, NearCopies | None]:
        """Return the headline figures, and what near copies do to them."""
        with_them = self._with.figures()
        if not any(each.copies for each in self._counts):
            return with_them, None
        without_them = self._without.figures()
        near_copies = NearCopies(
            count=self._counts[0].copies,
            are_left_out=self._leaves_out,
            with_them=Headline(with_them.n_test, with_them.shares),
            without_them=Headline(without_them.n_test, without_them.shares),
        )
        return without_them if self._leaves_out else with_them, near_copies

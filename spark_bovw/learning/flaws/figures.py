"""What a flaw model achieved on test images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spark_bovw.common.console import printable
from spark_bovw.learning.figures import ClassFigures, SummaryRow
from spark_bovw.learning.flaws.normality import FLAWED

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


class NoveltyCount(NamedTuple):
    """How many test images of one class got one label and novelty."""

    true_label: str
    label: str
    novelty: float
    images: int


@dataclass(frozen=True)
class Defect:
    caught: float
    support: int


@dataclass(frozen=True)
class OperatingPoint:
    """What the test images would give under another `decision.false_alarms`."""

    stated: float
    false_alarms: float | None
    missed: int


@dataclass(frozen=True)
class Detection:
    auroc: float | None
    """It needs both good images and defects."""
    false_alarms: float | None
    defects: Mapping[str, Defect]
    operating_points: Sequence[OperatingPoint] = ()

    @property
    def defect_count(self) -> int:
        return sum(each.support for each in self.defects.values())

    @property
    def missed(self) -> int:
        return sum(round((1 - each.caught) * each.support) for each in self.defects.values())


@dataclass(frozen=True, kw_only=True)
class FlawFigures(ClassFigures):
    """Outside `flaws`, all defects count as one class."""

    flaws: Detection

    @property
    def usual_label(self) -> str:
        return self.classes[0]

    def headline_rows(self) -> list[SummaryRow]:
        rows = []
        if self.flaws.defects:
            rows.append(("defects missed", f"{self.flaws.missed:,} of {self.flaws.defect_count:,}"))
        if self.flaws.auroc is not None:
            rows.append(("area under ROC curve", f"{self.flaws.auroc:.3f}"))
        if self.flaws.false_alarms is not None:
            rows.append(("false alarms", f"{self.flaws.false_alarms:.1%}"))
        for name, each in self.flaws.defects.items():
            rows.append((f"caught of {printable(name)}", f"{each.caught:.1%} of {each.support:,}"))
        return rows

    def decision_rows(self) -> list[SummaryRow]:
        return []  # Its decisions only repeat its labels.


def detection_of(counts: Sequence[NoveltyCount], good: str) -> Detection:
    sizes: Counter[str] = Counter()
    flagged: Counter[str] = Counter()
    for each in counts:
        sizes[each.true_label] += each.images
        if each.label == FLAWED:
            flagged[each.true_label] += each.images
    defects = sorted(sizes.keys() - {good})
    return Detection(
        auroc=_area_under_curve(counts, good) if good in sizes and defects else None,
        false_alarms=flagged[good] / sizes[good] if good in sizes else None,
        defects={name: Defect(flagged[name] / sizes[name], sizes[name]) for name in defects},
        operating_points=[_operating_point(counts, good, share) for share in _SHARES if defects],
    )


def _operating_point(counts: Sequence[NoveltyCount], good: str, stated: float) -> OperatingPoint:
    good_images = sum(each.images for each in counts if each.true_label == good)
    passed = [each for each in counts if each.novelty <= 1 - stated]
    good_passed = sum(each.images for each in passed if each.true_label == good)
    return OperatingPoint(
        stated=stated,
        false_alarms=1 - good_passed / good_images if good_images else None,
        missed=sum(each.images for each in passed) - good_passed,
    )


def _area_under_curve(counts: Sequence[NoveltyCount], good: str) -> float:
    from sklearn.metrics import roc_auc_score

    counts = sorted(counts)
    is_defect = [each.true_label != good for each in counts]
    novelty = [each.novelty for each in counts]
    weights = [each.images for each in counts]
    return float(roc_auc_score(is_defect, novelty, sample_weight=weights))

"""What a tagger achieved on test images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Floats, Integers, Mask
from spark_bovw.learning.figures import Figures, Measure, PerClass, RepeatFigures, mean_of, std_of
from spark_bovw.learning.tags import average_precisions, score_counts


@dataclass(frozen=True, kw_only=True)
class TagCounts:
    """The counts of some test images. Those of several batches can be added up."""

    scores: Integers
    """As `score_counts` gives them."""
    right: Integers
    """For each tag: the images that have it and were given it."""
    actual: Integers
    claimed: Integers
    images: int
    wholly_right: int

    @classmethod
    def of(cls, truth: Mask, given: Mask, probabilities: Floats) -> "TagCounts":
        odds = np.maximum(probabilities, 1e-12) / np.maximum(1 - probabilities, 1e-12)
        return cls(
            scores=score_counts(truth, np.log(odds)),
            right=(truth & given).sum(axis=0),
            actual=truth.sum(axis=0),
            claimed=given.sum(axis=0),
            images=len(truth),
            wholly_right=int((truth == given).all(axis=1).sum()),
        )

    @classmethod
    def empty(cls, tags: int) -> "TagCounts":
        no_images = np.zeros((0, tags), bool)
        return cls.of(no_images, no_images, np.zeros((0, tags)))

    def __add__(self, other: "TagCounts") -> "TagCounts":
        return TagCounts(**{name: own + vars(other)[name] for name, own in vars(self).items()})


@dataclass(frozen=True)
class TagRepeatFigures(RepeatFigures):
    mean_average_precision: float

    @classmethod
    def of(cls, counts: TagCounts) -> "TagRepeatFigures":
        tested_tags = max(1, int(np.count_nonzero(counts.actual)))
        recalls = counts.right / np.maximum(counts.actual, 1)
        precisions = average_precisions(counts.scores)
        return cls(
            accuracy=counts.wholly_right / counts.images,
            mean_class_accuracy=float(recalls.sum() / tested_tags),
            mean_average_precision=float(np.nansum(precisions) / tested_tags),
        )


@dataclass(frozen=True)
class PerTag(PerClass):
    average_precision: float | None

    @property
    def merit(self) -> float:
        return self.average_precision or 0


@dataclass(frozen=True, kw_only=True)
class TagFigures(Figures):
    """`accuracy` is the share of images with every tag right."""

    mean_average_precision: float | None
    mean_average_precision_std: float | None
    repeats: Sequence[TagRepeatFigures]
    per_class: Mapping[str, PerTag]

    @property
    def measures(self) -> list[Measure]:
        precision = Measure(
            key="mean_average_precision",
            title="mean average precision",
            mean=self.mean_average_precision,
            std=self.mean_average_precision_std,
            repeats=len(self.repeats),
        )
        accuracy = Measure(
            key="accuracy",
            title="every tag right",
            mean=self.accuracy,
            std=self.accuracy_std,
            repeats=len(self.repeats),
        )
        return [precision, accuracy]

    @property
    def merit(self) -> float:
        return self.mean_average_precision or 0

    @property
    def shares(self) -> dict[str, float | None]:
        return super().shares | {"mean_average_precision": self.mean_average_precision}


def tag_figures(tags: Sequence[str], counts: Sequence[TagCounts]) -> TagFigures:
    """Compute the figures from each repeat's counts."""
    repeats = [TagRepeatFigures.of(each) for each in counts]
    precisions = [each.mean_average_precision for each in repeats]
    accuracies = [each.accuracy for each in repeats]
    recalls = [each.mean_class_accuracy for each in repeats]
    return TagFigures(
        n_test=counts[0].images if counts else 0,
        mean_average_precision=mean_of(precisions),
        mean_average_precision_std=std_of(precisions),
        accuracy=mean_of(accuracies),
        accuracy_std=std_of(accuracies),
        mean_class_accuracy=mean_of(recalls),
        mean_class_accuracy_std=std_of(recalls),
        repeats=repeats,
        classes=list(tags),
        per_class=_per_tag(tags, sum(counts, TagCounts.empty(len(tags)))),
    )


def _per_tag(tags: Sequence[str], pooled: TagCounts) -> dict[str, PerTag]:
    per_tag = {}
    for number, precision in enumerate(average_precisions(pooled.scores)):
        shared = PerClass.of(pooled.right[number], pooled.actual[number], pooled.claimed[number])
        average = None if np.isnan(precision) else float(precision)
        per_tag[tags[number]] = PerTag(**vars(shared), average_precision=average)
    return per_tag

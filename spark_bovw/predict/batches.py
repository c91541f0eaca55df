"""A batch: the images that one call of `predict` scored, and how they differ from the usual."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from spark_bovw.common.console import printable
from spark_bovw.common.records import from_json, to_json
from spark_bovw.engine import Row, Table
from spark_bovw.index.census import commonest_first
from spark_bovw.learning.decisions.drift import FEWEST_IMAGES, POWER, BatchTotals, Drift
from spark_bovw.learning.predictor import Predictor
from spark_bovw.storage.location import FORMAT, Location, read_versioned

_KEPT_BATCHES = 400
_NAMED_LABELS = 3
_NOVELTY_MOVED = 0.05
_CONFIDENCE_MOVED = 0.03


@dataclass(frozen=True, kw_only=True)
class Batch:
    scored_at: str
    """In ISO 8601. The batch's rows have the same time."""
    model_id: str
    images: int
    labels: Mapping[str, int]
    decisions: Mapping[str, int]
    drift: Drift

    @classmethod
    def of(cls, rows: Table, scored_at: str, predictor: Predictor) -> "Batch":
        """Summarise the rows that have a label."""
        groups = rows.where("label IS NOT NULL").group_by(
            "label",
            "decision",
            images="count(*)",
            novelty="sum(novelty)",
            strangeness=f"sum(power(novelty, {POWER}))",
            probability="sum(probability)",
        )
        sums = groups.rows()
        return cls(
            scored_at=scored_at,
            model_id=predictor.model_id,
            images=sum(each.images for each in sums),
            labels=_counts(sums, "label"),
            decisions=_counts(sums, "decision"),
            drift=_drift(sums, predictor),
        )

    @property
    def is_judged(self) -> bool:
        return self.images >= FEWEST_IMAGES and self.drift.novelty is not None

    @property
    def verdict(self) -> str:
        return "alarm" if self.drift.alarm else "no alarm"


@dataclass(frozen=True)
class History:
    """The batches that were large enough to judge, the latest last."""

    batches: Sequence[Batch] = ()

    @classmethod
    def read(cls, file: Location) -> "History":
        return from_json(cls, read_versioned(file)) if file.stat() else cls()

    def with_batch(self, batch: Batch) -> "History":
        others = [each for each in self.batches if each.scored_at != batch.scored_at]
        return History([*others, batch][-_KEPT_BATCHES:])

    def write(self, file: Location) -> None:
        file.write_json({"format": FORMAT} | to_json(self))

    def standing_alarm(self, model_id: str) -> Batch | None:
        """The latest batch, if it raised the alarm under this model."""
        latest = self.batches[-1] if self.batches else None
        return latest if latest and latest.model_id == model_id and latest.drift.alarm else None


def _counts(sums: Sequence[Row], column: str) -> dict[str, int]:
    counts = Counter[str]()
    for each in sums:
        if (name := getattr(each, column)) is not None:
            counts[name] += each.images
    return commonest_first(counts)


def _drift(sums: Sequence[Row], predictor: Predictor) -> Drift:
    baseline = predictor.baseline
    if baseline is None:
        return Drift(findings=["This model keeps no held-out images to compare with."])
    if not sums:
        return Drift(findings=["No image was scored."])
    classes = predictor.classes
    labels = [classes.index(each.label) for each in sums]
    totals = {
        total.name: np.bincount(labels, [getattr(each, total.name) for each in sums], len(classes))
        for total in fields(BatchTotals)
    }
    found = baseline.compared(BatchTotals(**totals), classes)
    if totals["images"].sum() < FEWEST_IMAGES:
        return replace(found, findings=[f"Under {FEWEST_IMAGES} images are too few to judge."])
    return replace(
        found, findings=list(_findings(found, predictor)) or ["No large change was found."]
    )


def _findings(found: Drift, predictor: Predictor) -> Iterator[str]:
    novelty = found.novelty
    confidence = found.confidence
    if found.alarm and predictor.codebooks.recipe.finds_flaws:
        yield "Many of these images are odd: there are more defects, or the pictures have changed."
    elif found.alarm:
        yield "These images are unlike those that the model learned from, so expect more mistakes."
    if novelty and novelty.rise > _NOVELTY_MOVED:
        yield f"Mean novelty rose from {novelty.held_out:.2f} to {novelty.batch:.2f}."
    if confidence and -confidence.rise > _CONFIDENCE_MOVED:
        yield f"Mean confidence fell from {confidence.held_out:.0%} to {confidence.batch:.0%}."
    if 0 < len(found.novel_labels) < len(predictor.classes):
        yield f"The change is greatest among those labelled {_listed(found.novel_labels)}."
    if found.mix:
        changes = [
            f"{name} from {share.held_out:.0%} to {share.batch:.0%}"
            for name, share in found.mix.items()
        ]
        yield f"Some labels' shares moved, which is no cause for alarm: {_listed(changes)}."


def _listed(texts: Sequence[str]) -> str:
    more = len(texts) - _NAMED_LABELS
    named = ", ".join(map(printable, texts[:_NAMED_LABELS]))
    return f"{named} and {more} more" if more > 0 else named

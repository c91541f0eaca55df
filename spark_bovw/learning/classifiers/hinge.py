"""What a task of the scalable solver computes on a batch: its loss, gradient and margins."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers, Mask
from spark_bovw.learning.classifiers.feature_matrix import LANES, FeatureMatrix
from spark_bovw.learning.classifiers.targets import as_mask
from spark_bovw.learning.partitions import Sums


@dataclass(frozen=True, kw_only=True)
class TrainingBatch:
    features: Mapping[str, FeatureMatrix]
    targets: Array
    held_out: Mask
    rows: Integers
    """The driver's row number for each held-out image whose margins it collects; else -1."""


@dataclass(frozen=True, kw_only=True)
class Planes:
    """The planes of some consecutive classes, in the layout that a `FeatureMatrix` takes."""

    values: Floats
    """A row for each feature, and a last one for the bias."""
    spans: Mapping[str, slice]
    """Each channel's rows."""
    classes: range

    @classmethod
    def of(cls, planes: Floats, spans: Mapping[str, slice], first_class: int) -> "Planes":
        count, length = planes.shape
        values = np.zeros((length, LANES * math.ceil(count / LANES)), np.float32)
        values[:, :count] = planes.T
        return cls(values=values, spans=spans, classes=range(first_class, first_class + count))

    def margins(self, batch: TrainingBatch) -> Floats:
        margins = np.tile(self.values[-1], (len(batch.targets), 1))
        for name, span in self.spans.items():
            batch.features[name].add_margins(self.values[span], margins)
        return margins[:, : len(self.classes)]


def squared_hinge(
    planes: Planes, class_weights: Floats, with_held_out: bool, batch: TrainingBatch
) -> Sums:
    """Each class's loss, and half of its gradient in the layout of `Planes.values`."""
    image_weights = (with_held_out | ~batch.held_out).astype(np.float32)
    if batch.targets.ndim == 1:
        image_weights *= class_weights[batch.targets]
    members = as_mask(batch.targets, len(class_weights))[:, planes.classes]
    signs = np.where(members, np.float32(1), np.float32(-1))
    slack = np.maximum(1 - signs * planes.margins(batch), 0)
    pulls = np.zeros((len(slack), planes.values.shape[1]), np.float32)
    pulls[:, : len(planes.classes)] = -signs * slack * image_weights[:, None]
    gradient = np.zeros_like(planes.values)
    gradient[-1] = pulls.sum(axis=0)
    for name, span in planes.spans.items():
        batch.features[name].add_gradient(pulls, gradient[span])
    return {"loss": image_weights @ np.square(slack, dtype=np.float64), "gradient": gradient}


def held_out_margins(planes: Planes, batch: TrainingBatch) -> tuple[Integers, Floats, Array]:
    """The driver's row numbers, the margins and the targets of the images that it collects."""
    is_collected = batch.rows >= 0
    margins = planes.margins(batch)[is_collected]
    return batch.rows[is_collected], margins, batch.targets[is_collected]

"""The scalable solver: one-vs-rest SVMs in the fused kernel's explicit feature space.

For each class it minimises |w|^2 / 2 + C sum(max(0, 1 - y f(x))^2) by L-BFGS. In a round, every
partition returns its part of the loss and of the gradient, so the driver holds only the planes. A
small sample gives the feature maps, and the few directions in which the features vary most; taking
shorter steps along those is what keeps the rounds few.

Some images are held out at first, to choose C and to calibrate. The last rounds include them.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spark_bovw.common.options import candidates
from spark_bovw.common.types import Array, Floats, Integers, Mask
from spark_bovw.learning.classifiers.calibration import Calibration, calibrated
from spark_bovw.learning.classifiers.classifier import (
    Classifier,
    ClassifierOptions,
    Dual,
    batch_rows,
)
from spark_bovw.learning.classifiers.feature_map import FeatureMap, fit_feature_map
from spark_bovw.learning.classifiers.lbfgs import TOLERANCE, minimise
from spark_bovw.learning.classifiers.targets import HeldOut, as_mask, merit
from spark_bovw.learning.encoding import select
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.partitions import Partitions, Sums
from spark_bovw.learning.vocabulary.projection import principal_directions

_SAMPLE_VALUES = 1 << 25  # feature values in the driver's sample
GROUP_VALUES = 1 << 23  # values in the planes trained together; L-BFGS holds about 28 copies
_DIRECTIONS = 128


@dataclass(frozen=True)
class TrainingBatch:
    encodings: Encodings
    targets: Array
    held_out: Mask
    rows: Integers
    """The driver's row number for each held-out image whose margins it collects; else -1."""


@dataclass(frozen=True)
class Convergence:
    rounds: int = 0
    shortfall: float = 0.0
    """The relative gain in the objective that was predicted for one more round."""

    @property
    def has_converged(self) -> bool:
        return self.shortfall <= TOLERANCE


@dataclass(frozen=True)
class _FeatureSpace:
    """The channels' features side by side, each to be scaled by the root of its weight."""

    maps: Mapping[str, FeatureMap]
    spans: Mapping[str, slice]
    scales: Floats

    def expand(self, encodings: Encodings, count: int) -> Iterator[tuple[slice, dict[str, Floats]]]:
        step = batch_rows(len(self.scales))
        for start in range(0, count, step):
            rows = slice(start, start + step)
            yield rows, {name: each(encodings[name][rows]) for name, each in self.maps.items()}

    def margins(self, features: Mapping[str, Floats], planes: Floats) -> Floats:
        """A plane's last value is its bias."""
        parts = (features[name] @ planes[:, span].T for name, span in self.spans.items())
        margins: Floats = sum(parts, planes[:, -1])
        return margins


@dataclass(frozen=True)
class _Problem:
    """A point is (w, b), for the margin w . (scaled features - mean) + b."""

    data: Partitions[TrainingBatch]
    space: _FeatureSpace
    mean: Floats
    directions: Floats
    variances: Floats
    inside: float
    """A typical number of images inside the margin."""
    class_weights: Floats

    def planes(self, points: Floats) -> Floats:
        normals = points[:, :-1]
        return np.column_stack([normals * self.space.scales, points[:, -1] - normals @ self.mean])

    def evaluate(
        self, first: int, c: float, everything: bool, points: Floats
    ) -> tuple[Floats, Floats]:
        task = partial(
            _loss, self.space, self.planes(points), first, self.class_weights, everything
        )
        sums = self.data.total(task)
        normals = points[:, :-1]
        gradient = (2 * c * sums["gradient"]).astype(np.float32)
        gradient[:, :-1] *= self.space.scales
        gradient[:, :-1] += normals - gradient[:, -1:] * self.mean
        value = np.einsum("ij,ij->i", normals, normals) / 2 + c * sums["loss"]
        return value[:, None], gradient

    def precondition(self, c: float, gradient: Floats) -> Floats:
        """The inverse Hessian if a typical number of images were inside the margin."""
        inside = 2 * c * self.inside
        curvatures = (1 + inside * self.variances).astype(np.float32)
        normals = gradient[:, :-1]
        along = (normals @ self.directions.T) * (1 / curvatures - 1 / curvatures.min())
        normals = normals / curvatures.min() + along @ self.directions
        return np.column_stack([normals, gradient[:, -1] / np.float32(inside)])

    def train(self, points: Floats, c: float, passes: int, *, everything: bool) -> Convergence:
        """Improve the points in place, a group of classes at a time."""
        size = max(1, GROUP_VALUES // points.shape[1])
        made = Convergence()
        for first in range(0, len(points), size):
            group = points[first : first + size]
            objective = partial(self.evaluate, first, c, everything)
            group[:], used, left = minimise(objective, group, partial(self.precondition, c), passes)
            made = Convergence(made.rounds + used, max(made.shortfall, left))
        return made


class _Trial(NamedTuple):
    """The solution for one value of C, before the held-out images are added."""

    merit: float
    c: float
    points: Floats
    calibration: Calibration
    held_out: HeldOut


def sample_size(features: int) -> int:
    """How many training images `train` wants as its sample."""
    return min(max(_SAMPLE_VALUES // features, 64), 1024)


def train(
    data: Partitions[TrainingBatch],
    sample: Encodings,
    class_sizes: Integers,
    kernels: Mapping[str, AdditiveKernel],
    weights: Mapping[str, float],
    options: ClassifierOptions,
    images: int,
) -> tuple[Classifier, HeldOut, Convergence]:
    """Train the SVMs. With tags, `class_sizes` need not add up to `images`."""
    maps = {name: fit_feature_map(kernels[name], sample[name]) for name in kernels if weights[name]}
    inside = min(images, 4 * float(class_sizes.mean()))
    space, mean, directions, variances = _survey(maps, weights, sample)
    class_weights = options.class_weights(class_sizes)
    problem = _Problem(data, space, mean, directions, variances, inside, class_weights)
    points = np.zeros((len(class_sizes), len(problem.mean) + 1), np.float32)
    points[:, -1] = 2 * class_sizes / images - 1
    last_passes = max(2, options.max_rounds // 3)  # The first pass only finds the gradient.
    best, rounds = _choose_c(problem, points, options.max_rounds - last_passes, options)
    last = problem.train(best.points, best.c, last_passes, everything=True)
    joined = problem.planes(best.points)
    bias = joined[:, -1].copy()
    classifier = Classifier(
        kernels=kernels,
        weights=weights,
        dual=Dual(np.empty((0, len(joined)), np.float32), np.empty(0, np.int32), bias),
        c=best.c,
        sharpness=best.calibration.sharpness,
        offsets=best.calibration.offsets,
        maps=maps,
        planes={name: joined[:, span].copy() for name, span in space.spans.items()},
    )
    return classifier, best.held_out, Convergence(rounds + last.rounds, last.shortfall)


def _choose_c(
    problem: _Problem, points: Floats, passes: int, options: ClassifierOptions
) -> tuple[_Trial, int]:
    """Return the trial that does best on the held-out images, and the rounds that all took."""
    best = None
    rounds = 0
    for c in candidates(options.c):  # Each starts from the solution for the one before.
        rounds += problem.train(points, c, passes, everything=False).rounds
        task = partial(_held_out_margins, problem.space, problem.planes(points))
        rows, margins, targets = map(np.concatenate, zip(*problem.data.collect(task), strict=True))
        reached = merit(targets, margins)
        if best is None or reached > best.merit:
            order = np.argsort(rows)
            tried = HeldOut(rows[order], margins[order])
            calibration, held_out = calibrated(tried, targets[order], options)
            best = _Trial(reached, c, points.copy(), calibration, held_out)
    assert best
    return best, rounds


def _survey(
    maps: Mapping[str, FeatureMap], weights: Mapping[str, float], sample: Encodings
) -> tuple[_FeatureSpace, Floats, Floats, Floats]:
    """Return the feature space, and the scaled features' mean, principal axes and variances."""
    widths = [each(sample[name][:1]).shape[1] for name, each in maps.items()]
    ends = np.cumsum(widths)
    spans = {
        name: slice(end - width, end) for name, width, end in zip(maps, widths, ends, strict=True)
    }
    scales = np.repeat(np.sqrt([weights[name] for name in maps]), widths).astype(np.float32)
    features = np.empty((len(next(iter(sample.values()))), len(scales)), np.float32)
    for name, span in spans.items():
        features[:, span] = maps[name](sample[name])
    features *= scales
    mean = features.mean(axis=0)
    features -= mean
    count = max(1, min(_DIRECTIONS, len(features) // 2))
    return _FeatureSpace(maps, spans, scales), mean, *principal_directions(features, count)


def _loss(
    space: _FeatureSpace,
    planes: Floats,
    first: int,
    class_weights: Floats,
    everything: bool,
    batch: TrainingBatch,
) -> Sums:
    """The squared hinge loss for the classes from `first` on, and half its gradient."""
    loss = np.zeros(len(planes))
    gradient = np.zeros_like(planes)
    image_weights = (everything | ~batch.held_out).astype(np.float32)
    if batch.targets.ndim == 1:
        image_weights *= class_weights[batch.targets]
    members = as_mask(batch.targets, len(class_weights))[:, first : first + len(planes)]
    for rows, features in space.expand(batch.encodings, len(members)):
        signs = np.where(members[rows], 1, -1).astype(np.float32)
        slack = np.maximum(1 - signs * space.margins(features, planes), 0)
        pull = -signs * slack * image_weights[rows, None]
        loss += image_weights[rows] @ slack**2
        gradient[:, -1] += pull.sum(axis=0)
        for name, span in space.spans.items():
            gradient[:, span] += pull.T @ features[name]
    return {"loss": loss, "gradient": gradient}


def _held_out_margins(
    space: _FeatureSpace, planes: Floats, batch: TrainingBatch
) -> tuple[Integers, Floats, Array]:
    scored = np.flatnonzero(batch.rows >= 0)
    margins = np.empty((len(scored), len(planes)), np.float32)
    for rows, features in space.expand(select(batch.encodings, scored), len(scored)):
        margins[rows] = space.margins(features, planes)
    return batch.rows[scored], margins, batch.targets[scored]

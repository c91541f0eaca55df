"""The scalable solver: one-vs-rest SVMs in the fused kernel's explicit feature space.

For each class it minimises |w|^2 / 2 + C sum(max(0, 1 - y f(x))^2) by L-BFGS. In a round, every
partition returns its part of the loss and of the gradient, so the driver holds only the planes. A
small sample gives the feature maps, and the few directions in which the features vary most; taking
shorter steps along those is what keeps the rounds few.

Some images are held out at first, to choose C and to calibrate. The last rounds include them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.classifiers.calibration import Calibration, calibrated
from spark_bovw.learning.classifiers.classifier import USUAL_C, Classifier, ClassifierOptions, Dual
from spark_bovw.learning.classifiers.feature_map import FeatureMap, fit_feature_map
from spark_bovw.learning.classifiers.hinge import (
    Planes,
    TrainingBatch,
    held_out_margins,
    squared_hinge,
)
from spark_bovw.learning.classifiers.lbfgs import TOLERANCE, minimise
from spark_bovw.learning.classifiers.targets import HeldOut, merit
from spark_bovw.learning.kernels.base import AdditiveKernel
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.partitions import Partitions
from spark_bovw.learning.vocabulary.projection import principal_directions

_SAMPLE_VALUES = 1 << 25  # feature values in the driver's sample
_SAMPLE_IMAGES = 512
GROUP_VALUES = 1 << 23  # values in the planes trained together; L-BFGS holds about 18 copies
_DIRECTIONS = 48
_FEW_IMAGES = 500  # Past so many, the usual C falls as their number's square root rises.
_TRIAL_TOLERANCE = 10 * TOLERANCE  # The held-out images' margins have settled by then.


@dataclass(frozen=True)
class Convergence:
    rounds: int = 0
    shortfall: float = 0.0
    """The relative gain in the objective that was predicted for one more round."""

    @property
    def has_converged(self) -> bool:
        return self.shortfall <= TOLERANCE


@dataclass(frozen=True, kw_only=True)
class FeatureSpace:
    """The channels' features side by side, each scaled by the root of its channel's weight."""

    kernels: Mapping[str, AdditiveKernel]
    weights: Mapping[str, float]
    maps: Mapping[str, FeatureMap]
    spans: Mapping[str, slice]
    scales: Floats
    mean: Floats
    directions: Floats
    """The scaled features' principal axes."""
    variances: Floats

    @classmethod
    def fit(
        cls, kernels: Mapping[str, AdditiveKernel], weights: Mapping[str, float], sample: Encodings
    ) -> "FeatureSpace":
        """`sample` has `sample_size` training images."""
        used = [name for name in kernels if weights[name]]
        maps = {name: fit_feature_map(kernels[name], sample[name]) for name in used}
        widths = [maps[name](sample[name][:1]).shape[1] for name in used]
        bounds = pairwise(np.cumsum([0, *widths]).tolist())
        spans = {name: slice(*ends) for name, ends in zip(used, bounds, strict=True)}
        scales = np.repeat(np.sqrt([weights[name] for name in used]), widths).astype(np.float32)
        features = np.empty((len(sample[used[0]]), len(scales)), np.float32)
        for name, span in spans.items():
            features[:, span] = maps[name](sample[name])
        features *= scales
        mean = features.mean(axis=0)
        features -= mean
        count = max(1, min(_DIRECTIONS, len(features) // 2))
        directions, variances = principal_directions(features, count)
        return cls(
            kernels=kernels,
            weights=weights,
            maps=maps,
            spans=spans,
            scales=scales,
            mean=mean,
            directions=directions,
            variances=variances,
        )

    def planes(self, points: Floats) -> Floats:
        """Each point as a plane over the unscaled features. Its last value is its bias."""
        normals = points[:, :-1]
        return np.column_stack([normals * self.scales, points[:, -1] - normals @ self.mean])


@dataclass(frozen=True)
class _Problem:
    """A point is (w, b), for the margin w . (scaled features - mean) + b."""

    data: Partitions[TrainingBatch]
    space: FeatureSpace
    inside: float
    """A typical number of images inside the margin."""
    class_weights: Floats

    def for_tasks(self, points: Floats, first_class: int = 0) -> Planes:
        return Planes.of(self.space.planes(points), self.space.spans, first_class)

    def evaluate(
        self, first_class: int, c: float, everything: bool, points: Floats
    ) -> tuple[Floats, Floats]:
        planes = self.for_tasks(points, first_class)
        sums = self.data.total(partial(squared_hinge, planes, self.class_weights, everything))
        normals = points[:, :-1]
        gradient = np.empty_like(points)
        gradient[:] = sums["gradient"].T[: len(points)]
        gradient *= 2 * c
        gradient[:, :-1] *= self.space.scales
        gradient[:, :-1] += normals - gradient[:, -1:] * self.space.mean
        value = np.einsum("ij,ij->i", normals, normals) / 2 + c * sums["loss"]
        return value[:, None], gradient

    def precondition(self, c: float, gradient: Floats) -> Floats:
        """The inverse Hessian if a typical number of images were inside the margin."""
        inside = 2 * c * self.inside
        directions = self.space.directions
        curvatures = (1 + inside * self.space.variances).astype(np.float32)
        along = (gradient[:, :-1] @ directions.T) * (1 / curvatures - 1 / curvatures.min())
        result: Floats = gradient / curvatures.min()
        result[:, :-1] += along @ directions
        result[:, -1] = gradient[:, -1] / inside
        return result

    def train(self, points: Floats, c: float, passes: int, *, everything: bool) -> Convergence:
        """Improve the points in place, a group of classes at a time."""
        size = max(1, GROUP_VALUES // points.shape[1])
        tolerance = TOLERANCE if everything else _TRIAL_TOLERANCE
        precondition = partial(self.precondition, c)
        made = Convergence()
        for first in range(0, len(points), size):
            group = points[first : first + size]
            objective = partial(self.evaluate, first, c, everything)
            group[:], used, left = minimise(objective, group, precondition, passes, tolerance)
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
    """How many training images `FeatureSpace.fit` wants."""
    return min(max(_SAMPLE_VALUES // features, 64), _SAMPLE_IMAGES)


def usual_c(images: int) -> float:
    """The loss is a sum over the images, so a fixed C would fit a large set ever more closely."""
    return float(f"{USUAL_C * math.sqrt(min(1, _FEW_IMAGES / images)):.2g}")


def train(
    data: Partitions[TrainingBatch],
    space: FeatureSpace,
    class_sizes: Integers,
    options: ClassifierOptions,
    images: int,
) -> tuple[Classifier, HeldOut, Convergence]:
    """Train the SVMs. With tags, `class_sizes` need not add up to `images`."""
    inside = min(images, 4 * float(class_sizes.mean()))
    problem = _Problem(data, space, inside, options.class_weights(class_sizes))
    points = np.zeros((len(class_sizes), len(space.mean) + 1), np.float32)
    points[:, -1] = 2 * class_sizes / images - 1
    last_passes = max(2, options.max_rounds // 2)  # The first pass only finds the gradient.
    choices = options.choices_of_c(usual_c(images))
    best, rounds = _choose_c(problem, points, choices, options.max_rounds - last_passes, options)
    last = problem.train(best.points, best.c, last_passes, everything=True)
    joined = space.planes(best.points)
    bias = joined[:, -1].copy()
    classifier = Classifier(
        kernels=space.kernels,
        weights=space.weights,
        dual=Dual(np.empty((0, len(joined)), np.float32), np.empty(0, np.int32), bias),
        c=best.c,
        sharpness=best.calibration.sharpness,
        offsets=best.calibration.offsets,
        maps=space.maps,
        planes={name: joined[:, span].copy() for name, span in space.spans.items()},
    )
    return classifier, best.held_out, Convergence(rounds + last.rounds, last.shortfall)


def _choose_c(
    problem: _Problem,
    points: Floats,
    choices: tuple[float, ...],
    passes: int,
    options: ClassifierOptions,
) -> tuple[_Trial, int]:
    """Return the trial that does best on the held-out images, and the rounds that all took."""
    best = None
    rounds = 0
    for c in choices:  # Each starts from the solution for the one before.
        rounds += problem.train(points, c, passes, everything=False).rounds
        found = problem.data.collect(partial(held_out_margins, problem.for_tasks(points)))
        rows, margins, targets = map(np.concatenate, zip(*found, strict=True))
        reached = merit(targets, margins)
        if best is None or reached > best.merit:
            order = np.argsort(rows)
            tried = HeldOut(rows[order], margins[order])
            calibration, held_out = calibrated(tried, targets[order], options)
            best = _Trial(reached, c, points.copy(), calibration, held_out)
    assert best
    return best, rounds

"""The exact solver: scikit-learn's SVM on the whole fused kernel matrix."""

import math
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np

from spark_bovw.common.machine import cores
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.classifiers.calibration import Calibration, calibrated
from spark_bovw.learning.classifiers.classifier import Classifier, ClassifierOptions, Dual
from spark_bovw.learning.classifiers.feature_map import FeatureMap
from spark_bovw.learning.classifiers.targets import HeldOut, as_mask, class_count, merit
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.learning.kernels.products import DotKernel
from spark_bovw.learning.packing import Encodings
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.splitting import ranks_in_class

_CACHE_MB = 64  # LIBSVM's own copy of kernel rows, for each machine being fitted


@dataclass(frozen=True)
class Solution:
    dual: Dual
    c: float
    calibration: Calibration
    held_out: HeldOut


def memory_needed(images: int) -> int:
    """Bytes: the matrix, the part of it that a fold copies, and room for everything else."""
    return 2 * 8 * images**2 + (1 << 29)


def model_bytes(recipe: Recipe, options: ClassifierOptions, images: int, classes: int) -> int:
    """Bound the model's size: each channel stores a plane for each class, or else every image."""
    return sum(
        recipe.lengths[name]
        * (4 * classes if _has_plane(kernel, options.scheme == "one_vs_one") else 2 * images)
        for name, kernel in recipe.kernels_by_channel.items()
    )


def _has_plane(kernel: Kernel, one_vs_one: bool) -> TypeGuard[DotKernel]:
    return isinstance(kernel, DotKernel) and not one_vs_one


def solve(
    gram: Floats, targets: Array, folds: Integers, options: ClassifierOptions, *, calibrate: bool
) -> Solution:
    """Choose C and calibrate on the folds, then fit on everything. `gram` is float64."""
    choices = options.choices_of_c()
    rows = np.flatnonzero(folds >= 0)
    if len(rows) and (calibrate or len(choices) > 1):
        trials = _cross_validate(gram, targets, folds, options)
        best = np.argmax([merit(targets[rows], each[rows]) for each in trials])
        c = choices[best]
        margins = trials[best]
        gains = _gains(gram, targets, folds, margins, c, options)[rows] if calibrate else None
        held_out = HeldOut(rows, margins[rows], gains)
    else:
        c = choices[0]
        held_out = HeldOut(rows[:0], np.empty((0, class_count(targets)), "f"))
    calibration, held_out = calibrated(held_out, targets[held_out.rows], options)
    return Solution(fit(gram, targets, c, options), c, calibration, held_out)


def fit(gram: Floats, targets: Array, c: float, options: ClassifierOptions) -> Dual:
    # Not at the top: it takes a second, and executors import this module but never fit.
    import sklearn
    from sklearn.svm import SVC

    classes = class_count(targets)
    are_tags = targets.ndim == 2
    labels = _labels(targets)
    image_weights = options.class_weights(np.bincount(labels))[labels]

    def machine(wanted: Array) -> SVC:
        with sklearn.config_context(assume_finite=True):  # The check would read the matrix again.
            svm = SVC(C=c, kernel="precomputed", cache_size=_CACHE_MB)
            return svm.fit(gram, wanted, image_weights)

    coefficients = np.zeros((len(labels), classes), np.float32)
    if options.scheme == "one_vs_one" and classes > 2 and not are_tags:
        svm = machine(labels)
        upper = np.zeros((classes, classes), np.float32)
        # LIBSVM has a column for each other class, and none for the image's own.
        columns = np.arange(classes - 1)
        rivals = np.where(columns < labels[svm.support_, None], columns, columns + 1)
        coefficients[svm.support_[:, None], rivals] = np.abs(svm.dual_coef_.T)
        upper[np.triu_indices(classes, 1)] = svm.intercept_
        return Dual(coefficients, labels, upper - upper.T)
    members = as_mask(targets, classes).T
    bias = np.where(members.any(axis=1), 1, -1).astype(np.float32)  # for a tag on all, or on none
    mixed = np.flatnonzero(members.any(axis=1) & ~members.all(axis=1))
    with ThreadPoolExecutor(min(cores(), 16)) as pool:  # LIBSVM releases the GIL.
        for label, svm in zip(mixed, pool.map(machine, members[mixed]), strict=True):
            coefficients[svm.support_, label] = svm.dual_coef_[0]
            bias[label] = svm.intercept_[0]
    return Dual(coefficients, labels, bias)


def _cross_validate(
    gram: Floats, targets: Array, folds: Integers, options: ClassifierOptions
) -> Floats:
    """(choices of C, images, classes): each image's margins while its fold was held out."""
    choices = options.choices_of_c()
    margins = np.zeros((len(choices), len(targets), class_count(targets)), np.float32)
    for fold in np.unique(folds[folds >= 0]):
        seen = np.flatnonzero(folds != fold)
        unseen = np.flatnonzero(folds == fold)
        part = gram[np.ix_(seen, seen)]
        duals = [fit(part, targets[seen], c, options) for c in choices]
        part = gram[np.ix_(unseen, seen)]
        margins[:, unseen] = [dual.margins(part) for dual in duals]
    return margins


def _gains(
    gram: Floats,
    targets: Array,
    folds: Integers,
    margins: Floats,
    c: float,
    options: ClassifierOptions,
) -> Floats:
    """What each held-out top margin would gain, had its model seen as many images as the final one.

    A margin grows about as the logarithm of the number of training images. So a model on half of a
    fold's images gives the slope, which is followed for one more such step at most.
    """
    gains = np.zeros(len(targets), np.float32)
    for fold in np.unique(folds[folds >= 0]):
        seen = np.flatnonzero(folds != fold)
        unseen = np.flatnonzero(folds == fold)
        half = seen[ranks_in_class(_labels(targets)[seen], seen) % 2 == 0]
        if len(half) == len(seen):
            continue
        dual = fit(gram[np.ix_(half, half)], targets[half], c, options)
        weaker = dual.margins(gram[np.ix_(unseen, half)])
        steps = math.log(len(targets) / len(seen)) / math.log(len(seen) / len(half))
        gains[unseen] = min(steps, 1) * (margins[unseen].max(axis=1) - weaker.max(axis=1))
    return gains


def _labels(targets: Array) -> Integers:
    """Each image's class. With tags, all images count as one class."""
    return np.zeros(len(targets), int) if targets.ndim == 2 else targets


def assemble(
    solution: Solution,
    kernels: Mapping[str, Kernel],
    weights: Mapping[str, float],
    batches: Iterable[Encodings],
) -> Classifier:
    """A classifier that keeps only what it needs. The batches are the training images, in order."""
    dual = solution.dual
    used = {name: kernels[name] for name in kernels if weights[name] > 0}
    maps = {
        name: FeatureMap(kernel)
        for name, kernel in used.items()
        if _has_plane(kernel, dual.is_one_vs_one)
    }
    support: dict[str, list[np.ndarray]] = {name: [] for name in used if name not in maps}
    supports = np.asarray(dual.coefficients.any(axis=1)) & bool(support)
    planes: dict[str, Floats] = {}
    start = 0
    for batch in batches:
        rows = slice(start, start + len(next(iter(batch.values()))))
        start = rows.stop
        for name, expand in maps.items():
            part = weights[name] * dual.coefficients[rows].T @ expand(batch[name])
            planes[name] = planes.get(name, 0) + part
        for name, parts in support.items():
            parts.append(batch[name][supports[rows]])
    return Classifier(
        kernels=kernels,
        weights=weights,
        dual=dual.take(supports),
        c=solution.c,
        sharpness=solution.calibration.sharpness,
        offsets=solution.calibration.offsets,
        support={name: np.concatenate(parts) for name, parts in support.items()},
        maps=maps,
        planes=planes,
    )

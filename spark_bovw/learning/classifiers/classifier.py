"""A trained SVM on the fused kernel, whichever solver made it.

A channel enters either through support vectors, or through a plane in an explicit feature space.
A plane's cost does not depend on the number of training images.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.options import Candidates, Options, candidates
from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.classifiers.feature_map import FeatureMap
from spark_bovw.learning.kernels.base import Kernel, fuse
from spark_bovw.learning.packing import Encodings

MAX_CLASSES = 2000
USUAL_C = 10.0
_BATCH_VALUES = 1 << 22  # features or duels in memory at a time


class ClassifierOptions(Options):
    """The SVM."""

    solver: Literal["auto", "exact", "scalable"] = "auto"
    """`exact` holds the kernel matrix on the driver; `scalable` trains in tasks."""
    exact_limit: int = Field(10_000, ge=0)
    """The most training images for which `auto` picks `exact`."""
    scheme: Literal["one_vs_rest", "one_vs_one"] = "one_vs_rest"
    """How binary SVMs are combined. The scalable solver is always one-vs-rest."""
    c: Candidates | Literal["auto"] = "auto"
    """The SVM's C, the cost of a margin violation; or a list of values to cross-validate.

    `auto` is 10, which the scalable solver [lowers for a large set](method.md#the-svm)."""
    folds: int = Field(3, ge=2, le=20)
    """The number of folds, for cross-validation and for calibrating probabilities."""
    class_weight: Literal["none", "balanced"] = "none"
    """`balanced` [favours small classes](decisions.md#unbalanced-classes) until all count alike."""
    max_rounds: int = Field(150, ge=4)
    """The scalable solver's limit on passes over the images, for each C and group of classes."""

    def choices_of_c(self, usual: float = USUAL_C) -> tuple[float, ...]:
        """The values to try, in rising order. `usual` is the solver's own choice."""
        return candidates(usual if self.c == "auto" else self.c)

    def class_weights(self, sizes: Integers) -> Floats:
        if self.class_weight == "none":
            return np.ones(len(sizes))
        weights: Floats = sizes.mean() / sizes
        return weights


@dataclass(frozen=True)
class Dual:
    """The SVM in dual form, which computes margins from similarities to training images.

    One-vs-rest: `coefficients[i, c]` is image i's signed weight for class c, and `bias` is
    (classes,). One-vs-one: it is image i's weight for its own class against class c, and `bias`
    is (classes, classes) and antisymmetric.
    """

    coefficients: Floats
    labels: Integers
    bias: Floats

    @property
    def is_one_vs_one(self) -> bool:
        return self.bias.ndim == 2

    def take(self, rows: Array) -> "Dual":
        return Dual(self.coefficients[rows], self.labels[rows], self.bias)

    def duels(self, similarities: Floats) -> Floats:
        """(images, classes, classes): the margin of each class over each other."""
        own = [self.labels == label for label in range(len(self.bias))]
        halves = np.stack([similarities[:, rows] @ self.coefficients[rows] for rows in own], axis=1)
        duels: Floats = halves - halves.transpose(0, 2, 1) + self.bias
        return duels

    def towards(self, label: int, rival: int) -> tuple[Floats, float]:
        """Return the images' weights and the bias for `label`. Only one-vs-one uses `rival`."""
        if not self.is_one_vs_one:
            return self.coefficients[:, label], float(self.bias[label])
        own = np.where(self.labels == label, self.coefficients[:, rival], 0)
        other = np.where(self.labels == rival, self.coefficients[:, label], 0)
        return own - other, float(self.bias[label, rival])

    def margins(self, similarities: Floats) -> Floats:
        """(images, classes). The largest is the predicted class."""
        if not self.is_one_vs_one:
            margins: Floats = similarities @ self.coefficients + self.bias
            return margins
        count = 1 + len(similarities) * self.bias.size // _BATCH_VALUES
        parts = np.array_split(similarities, count)
        return np.vstack([_tally(self.duels(part)) for part in parts])


def _tally(duels: Floats) -> Floats:
    """Return each class's lowest pairwise margin, capped so the class with most wins is first."""
    worst = (duels + np.diag(np.full(duels.shape[1], np.inf))).min(axis=2).astype(np.float32)
    winners = np.lexsort((worst, (duels > 0).sum(axis=2)))[:, -1:]
    best = np.take_along_axis(worst, winners, axis=1)
    margins: Floats = np.minimum(worst, best - np.float32(1e-5) * np.maximum(np.abs(best), 1))
    np.put_along_axis(margins, winners, best, axis=1)
    return margins


@dataclass(frozen=True, kw_only=True)
class Classifier:
    kernels: Mapping[str, Kernel]
    weights: Mapping[str, float]
    dual: Dual
    c: float
    sharpness: float
    """Turns margins into probabilities."""
    offsets: Floats | None = None
    """Added to each class's margin."""
    support: Encodings = field(default_factory=dict)
    maps: Mapping[str, FeatureMap] = field(default_factory=dict)
    planes: Mapping[str, Floats] = field(default_factory=dict)
    """(classes, features), with the channel's weight already applied."""

    @property
    def channels(self) -> list[str]:
        """The channels with a nonzero weight."""
        return [name for name, weight in self.weights.items() if weight]

    def margins(self, encodings: Encodings) -> Floats:
        """(images, classes). The largest is the predicted class."""
        margins = self.dual.margins(self.similarities(encodings))
        for name, plane in self.planes.items():
            step = batch_rows(plane.shape[1])
            for start in range(0, len(margins), step):
                rows = slice(start, start + step)
                margins[rows] += self.maps[name](encodings[name][rows]) @ plane.T
        return margins if self.offsets is None else margins + self.offsets

    def similarities(self, encodings: Encodings) -> Floats:
        """(images, support vectors): the fused kernel of the channels that keep support vectors."""
        blocks = (
            (name, self.kernels[name].block(self.kernels[name].prepare(encodings[name]), prepared))
            for name, prepared in self._prepared.items()
        )
        count = len(next(iter(encodings.values())))
        return fuse(blocks, self.weights, (count, len(self.dual.labels)))

    def arrays(self) -> dict[str, Array]:
        """Its arrays, by their stored names."""
        arrays = dict(vars(self.dual))
        arrays |= {f"{name}.support": rows for name, rows in self.support.items()}
        arrays |= {f"{name}.plane": plane for name, plane in self.planes.items()}
        for name, each in self.maps.items():
            if each.table is not None and each.root_scales is not None:
                arrays |= {f"{name}.table": each.table, f"{name}.root_scales": each.root_scales}
        if self.offsets is not None:
            arrays["offsets"] = self.offsets
        return arrays

    @cached_property
    def _prepared(self) -> dict[str, Array]:
        return {name: self.kernels[name].prepare(rows) for name, rows in self.support.items()}

    def __getstate__(self) -> dict[str, object]:
        return vars(replace(self))  # without the prepared copies, which suit only this CPU


def batch_rows(features: int) -> int:
    """Return how many images to map to explicit features at a time."""
    return max(32, _BATCH_VALUES // features)

"""A flaw model's scale: where a score stands among those of good images that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.classifiers.classifier import Classifier, Dual
from spark_bovw.learning.classifiers.feature_map import FeatureMap
from spark_bovw.learning.encoders.distances import AS_NEW, HELD_OUT
from spark_bovw.learning.kernels.products import Linear
from spark_bovw.learning.packing import Encodings, unpack
from spark_bovw.learning.recipe import Recipe

FLAWED = "flawed"
GOOD = "good"
SUSPECT = 3.5  # A good image is seldom so many deviations above the median.
_SURELY_FLAWED = 6.0  # A training image with a higher score counts as a defect.
_MOST_FLAWED = 0.03  # the largest share of the training images that may count as defects
_RANKS = 1000
_FIXED_CAMERA = 1.3
_MOVING_CAMERA = 1.6
_MOST_FOR_PLACE = 0.9  # A sound part in the wrong place shows in no other channel.


@dataclass(frozen=True)
class Normality:
    """A score is the sum of the channels' distances, in deviations from good images' median."""

    scales: Floats
    """The factor by which each channel's distance is multiplied."""
    shift: Floats
    scores: Floats
    ranks: Floats
    left_out: Floats
    """The share of the training images that were taken for defects, and have no rank."""

    @classmethod
    def fit(cls, recipe: Recipe, encodings: Encodings) -> "Normality":
        """Fit to the training images. Clear defects among them do not raise the threshold."""
        distances = _column(encodings, HELD_OUT)
        scales = 1 / _deviation(distances)
        names = list(encodings)
        for placed, anywhere in recipe.placed_twins.items():
            pair = [names.index(placed), names.index(anywhere)]
            share = _share_of_place(*distances[:, pair].T)
            scales[pair] *= share, 1 - share
        scales /= _deviation(distances @ scales)
        shift = -np.median(distances @ scales)
        scores = np.sort(distances @ scales + shift)
        flawed = min(int((scores > _SURELY_FLAWED).sum()), int(_MOST_FLAWED * len(scores)))
        left_out = np.array(flawed / len(scores))
        scores = scores[: len(scores) - flawed]
        some = np.linspace(0, len(scores) - 1, _RANKS).round().astype(int)
        kept = np.unique(np.searchsorted(scores, scores[some], "right") - 1)
        return cls(scales, np.array(shift), scores[kept], (kept + 1) / (len(scores) + 1), left_out)

    def scored(self, encodings: Encodings, place: int = AS_NEW) -> Floats:
        scores: Floats = _column(encodings, place) @ self.scales + self.shift
        return scores

    def ranked(self, scores: Floats) -> Floats:
        """Return each score's rank. Outside the good images' range, ranks tend to 0 or 1."""
        below = np.maximum(self.scores[0] - scores, 0)
        above = np.maximum(scores - self.scores[-1], 0)
        inside = np.interp(scores, self.scores, self.ranks)
        ranks: Floats = 1 - (1 - inside / (1 + below)) / (1 + above)
        return ranks

    def threshold(self, rank: float) -> float:
        """The score that has this rank."""
        below = max(self.ranks[0] / rank - 1, 0)
        above = max((1 - self.ranks[-1]) / (1 - rank) - 1, 0)
        return float(np.interp(rank, self.ranks, self.scores) - below + above)

    def classifier(self, channels: Sequence[str], rank: float) -> Classifier:
        """Build a good-or-flawed classifier. The flawed margin is the score minus the threshold."""
        signs = np.array([-1, 1], np.float32)
        linear = Linear()
        plane = np.outer(signs, np.eye(2, dtype=np.float32)[AS_NEW])
        bias = signs * np.float32(self.shift - self.threshold(rank))
        return Classifier(
            kernels=dict.fromkeys(channels, linear),
            weights=dict.fromkeys(channels, 1 / len(channels)),
            dual=Dual(np.zeros((0, 2), np.float32), np.zeros(0, np.int64), bias),
            c=1.0,
            sharpness=1.0,
            maps=dict.fromkeys(channels, FeatureMap(linear)),
            planes={n: plane * np.float32(s) for n, s in zip(channels, self.scales, strict=True)},
        )


def _share_of_place(placed: Floats, anywhere: Floats) -> float:
    """How much of the score the channel with places gets, by the held-out good images' distances.

    Under a fixed camera, a good patch has nearly as close a match near its own place as anywhere.
    Under a moving one it has not, and the distance varies with the camera and not with the part.
    """
    ratio = float(np.median(placed)) / max(float(np.median(anywhere)), 1e-6)
    return float(np.interp(ratio, (_FIXED_CAMERA, _MOVING_CAMERA), (_MOST_FOR_PLACE, 0)))


def _column(encodings: Encodings, place: int) -> Floats:
    return np.column_stack([unpack(rows[:, place]) for rows in encodings.values()]).astype(float)


def _deviation(values: Floats) -> Floats:
    """Estimate the standard deviation robustly, by the median absolute deviation. It is never 0."""
    middle = np.median(values, axis=0)
    spread = 1.4826 * np.median(np.abs(values - middle), axis=0)
    deviation: Floats = np.maximum(spread, np.abs(middle) / 100 + 1e-3)
    return deviation

"""How strange an image is, as a rank among training images while they were held out.

A low top margin finds new kinds of a familiar thing, but blank and noisy frames often have high
ones. The Mahalanobis distance from the class's mean finds those. It is taken on a short summary of
the encodings, so the model's size is bounded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from spark_bovw.common.randomness import name_keys, shuffle_keys
from spark_bovw.common.types import Floats, Integers, Mask
from spark_bovw.learning.classifiers.targets import HeldOut
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.packing import Encodings, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.splitting import assign_folds
from spark_bovw.learning.vectors import fold

EVIDENCE_IMAGES = 4096
_LENGTH = 1024  # values in a summary
_FOLDS = 5
_RANKS = 1000
_SHRINKAGE = 3.0  # times the mean variance, added to each
_LEAST_WEIGHT = 0.1
_STEEPNESS = 8
_FAR = 2.0  # standard deviations of the distance, beyond which it can decide alone


class Evidence(NamedTuple):
    """What novelty is fitted on: a bounded sample of the training images."""

    rows: Integers
    summaries: Floats
    labels: Integers
    """All 0 for a tagger."""
    units: Sequence[str]


def summaries(recipe: Recipe, channels: Sequence[str], encodings: Encodings) -> Floats:
    """The first level of each channel's pyramid at unit length, with histograms square-rooted."""
    parts = []
    for name in channels:
        levels = pyramid_of(recipe.channels[name].pyramid).levels
        cell_length = encodings[name].shape[1] // len(levels)
        values = unpack(encodings[name][:, : cell_length * np.count_nonzero(levels == 0)])
        values = np.sqrt(values) if recipe.channels[name].kernel.norm == 1 else values
        parts.append(values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12))
    joined = np.hstack(parts)
    return joined if joined.shape[1] <= _LENGTH else fold(joined * _signs(joined.shape[1]), _LENGTH)


@dataclass(frozen=True)
class Novelty:
    whitening: Floats
    means: Floats
    """Each class's mean summary, whitened."""
    forms: Floats
    """Two scores, as weights of the top margin, the log distance and 1. The larger counts."""
    scores: Floats
    ranks: Floats
    held_out: Floats | None = None
    """The novelty that the final model would be expected to give each held-out image, were it new.

    It is NaN for an image that is not in the evidence. Format 3 lacks it.
    """

    @classmethod
    def fit(cls, evidence: Evidence, held_out: HeldOut) -> "Novelty":
        known = np.isin(held_out.rows, evidence.rows)
        places = np.searchsorted(evidence.rows, held_out.rows[known])
        margins = held_out.margins[known]
        folds = _folds(evidence)
        distances = np.zeros((len(places), evidence.labels.max() + 1))
        for number in np.unique(folds[places]):
            is_held_out = folds[places] == number
            whitening, means = _shape(evidence, folds != number)
            held_out_summaries = evidence.summaries[places[is_held_out]]
            distances[is_held_out] = _distances(whitening, means, held_out_summaries)
        # The distance counts in full only where it tells the classes apart as the margins do.
        truth = evidence.labels[places]
        margin_errors = 1 + np.sum(margins.argmax(axis=1) != truth)
        distance_errors = 1 + np.sum(distances.argmin(axis=1) != truth)
        weight = np.clip((margin_errors / distance_errors) ** _STEEPNESS, _LEAST_WEIGHT, 1)
        parts = _parts(margins, distances)
        top = _standardised(np.array([1.0, 0, 0]), parts)
        distance = _standardised(np.array([0, 1.0, 0]), parts)
        forms = np.array(
            [_standardised(weight * distance - top, parts), 2 * (distance - (0, 0, _FAR))]
        )
        scores = np.sort(_scores(parts, forms))
        kept = np.unique(np.linspace(0, len(scores) - 1, _RANKS).round().astype(int))
        # Past the strangest, the rank goes on to 1, so that few images can still show a stranger.
        ends = np.concatenate([[scores[0] - 1], scores[kept], [scores[-1] + 1]])
        ranks = np.concatenate([[0], (kept + 1) / (len(scores) + 1), [1]])
        whitening, means = _shape(evidence, folds >= 0)
        if held_out.gains is not None:
            parts = _parts(margins + held_out.gains[known, None], distances)
        own_ranks = np.full(len(known), np.nan, np.float32)
        own_ranks[known] = np.interp(_scores(parts, forms), ends, ranks)
        return cls(whitening, means, forms, ends, ranks, own_ranks)

    def __call__(self, summaries: Floats, margins: Floats) -> Floats:
        return self.ranked(self.scored(summaries, margins))

    def scored(self, summaries: Floats, margins: Floats) -> Floats:
        parts = _parts(margins, _distances(self.whitening, self.means, summaries))
        return _scores(parts, self.forms)

    def ranked(self, scores: Floats | float) -> Floats:
        return np.asarray(np.interp(scores, self.scores, self.ranks))


def _folds(evidence: Evidence) -> Integers:
    """Each image's fold. Images that are alone in their class share one extra fold."""
    return assign_folds(evidence.labels, name_keys(evidence.units), _FOLDS) % (_FOLDS + 1)


def _shape(evidence: Evidence, chosen: Mask) -> tuple[Floats, Floats]:
    """The whitening of the variation within classes, and their means."""
    chosen = chosen if chosen.any() else ~chosen
    rows = evidence.summaries[chosen]
    labels = evidence.labels[chosen]
    means = np.tile(rows.mean(axis=0), (evidence.labels.max() + 1, 1))
    for label in np.unique(labels):
        means[label] = rows[labels == label].mean(axis=0)
    within = rows - means[labels]
    covariance = (within.T @ within / len(rows)).astype(float)
    floor = max(_SHRINKAGE * covariance.diagonal().mean(), 1e-8)
    factor = np.linalg.cholesky(covariance + floor * np.eye(len(covariance)))
    whitening = np.linalg.inv(factor).T.astype(np.float32, order="C")
    return whitening, means @ whitening


def _distances(whitening: Floats, means: Floats, summaries: Floats) -> Floats:
    """(images, classes), squared."""
    points = (summaries @ whitening).astype(float)
    centres = means.astype(float)
    point_squares = np.square(points).sum(axis=1, keepdims=True)
    centre_squares = np.square(centres).sum(axis=1)
    squares: Floats = np.maximum(point_squares - 2 * points @ centres.T + centre_squares, 1e-6)
    return squares


def _parts(margins: Floats, distances: Floats) -> Floats:
    """A tagger has one mean for all its classes."""
    first = np.minimum(margins.argmax(axis=1), distances.shape[1] - 1)
    own = distances[np.arange(len(first)), first]
    return np.column_stack([margins.max(axis=1), np.log(own) / 2, np.ones(len(first))])


def _scores(parts: Floats, forms: Floats) -> Floats:
    scores: Floats = (parts @ forms.T).max(axis=1)
    return scores


def _standardised(form: Floats, parts: Floats) -> Floats:
    values = parts @ form
    scaled: Floats = (form - (0, 0, values.mean())) / max(float(values.std()), 1e-3)
    return scaled


@cache
def _signs(length: int) -> Floats:
    bits = shuffle_keys(np.arange(length, dtype=np.uint64), 0, "signs") >> np.uint64(63)
    return (2.0 * bits - 1).astype(np.float32)

"""Channel weights by online passive-aggressive learning on triplets.

A triplet is an image, another of its class and one of another class. With v the difference between
the two similarities in each channel, a step is

    loss = max(0, 1 - eta . v)    tau = min(C, loss / |v|^2)    eta <- max(0, eta + tau v)

The plain form favours whichever kernel varies most. The stabilised form divides each channel's v
by its deviation, takes small steps and averages the iterates. That average never quite forgets the
equal start, so a channel that orders the triplets no better than chance is left out beforehand.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.options import Candidates, Options, candidates
from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Floats, Integers
from spark_bovw.native.compiler import compiled

_PATH_POINTS = 100
_STABILISED_TRAVEL = 10.0  # C times the number of triplets
_CHANCE = 0.03  # v's mean over its deviation: under 0.01 for noise, and 0.4 for a weak channel


class WeightOptions(Options):
    """How the channels' weights are learned."""

    method: Literal["stabilised", "plain", "equal"] = "stabilised"
    """The form of online passive-aggressive learning (OPA), or `equal` for equal weights."""
    triplets: int = Field(100_000, ge=1, le=5_000_000)
    """How many triplets (an image, one of its class, one of another) are drawn to learn from."""
    aggressiveness: Candidates | None = None
    """OPA's step limit C, or a list to cross-validate. Unset: 1 if plain, else 10 / triplets."""

    @property
    def needed(self) -> int:
        return 0 if self.method == "equal" else self.triplets


@dataclass(frozen=True)
class Weights:
    values: Floats
    """One a channel, summing to 1."""
    path: Floats
    """(points, channels): the weights at even steps through the triplets."""
    aggressiveness: float | None = None


def draw_triplets(labels: Integers, count: int, seed: int, repeat: int) -> Integers:
    """(count, 3) row numbers, or none where no class has two images."""
    random = generator(seed, "triplets", repeat)
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], labels[order], "left")
    ends = np.searchsorted(labels[order], labels[order], "right")
    eligible = np.flatnonzero((ends - starts > 1) & (ends - starts < len(labels)))
    if not len(eligible):
        return np.empty((0, 3), np.int64)
    anchors = random.choice(eligible, count)
    start = starts[anchors]
    size = (ends - starts)[anchors]
    positives = start + (anchors - start + random.integers(1, size)) % size
    negatives = (start + size + random.integers(0, len(labels) - size)) % len(labels)
    return order.take(np.column_stack([anchors, positives, negatives]))


def triplet_pairs(triplets: Integers) -> Integers:
    """(2 * triplets, 2): each anchor with its positive, and then each with its negative."""
    return np.vstack([triplets[:, [0, 1]], triplets[:, [0, 2]]])


def learn_weights(differences: Floats, options: WeightOptions, aggressiveness: float) -> Weights:
    """`differences` is (triplets, channels): K(anchor, positive) - K(anchor, negative)."""
    count, channels = differences.shape
    if options.method == "equal" or count == 0:
        return Weights(_shares(np.ones(channels)), _shares(np.ones((1, channels))))
    scale = _stabilising_scale(differences) if options.method == "stabilised" else np.ones(channels)
    start = _shares(np.sign(scale))
    iterates = _iterate(np.ascontiguousarray(differences * scale), start, aggressiveness)
    if options.method == "stabilised":
        iterates = np.cumsum(iterates, axis=0)  # the running mean, but for a factor
    path = _shares(iterates[np.linspace(0, count - 1, _PATH_POINTS).astype(int)] * scale)
    return Weights(path[-1], path, aggressiveness)


def choose_weights(
    similarities: Floats, triplets: Integers, folds: Integers, options: WeightOptions
) -> Weights:
    """Learn with the aggressiveness that orders most triplets of held-out anchors rightly.

    `similarities` is (pairs, channels), for the pairs of `triplet_pairs`.
    """
    differences = similarities[: len(triplets)] - similarities[len(triplets) :]
    usual = 1.0 if options.method == "plain" else _STABILISED_TRAVEL / options.triplets
    choices = candidates(options.aggressiveness or usual)
    if len(choices) == 1:
        return learn_weights(differences, options, choices[0])
    right = np.zeros(len(choices))
    for fold in np.unique(folds[folds >= 0]):
        held_out = folds[triplets] == fold
        seen = differences[~held_out.any(axis=1)]
        unseen = differences[held_out[:, 0]]
        for index, choice in enumerate(choices):
            # Scaled so that the fewer triplets can move the weights as far as all would.
            step = choice * len(triplets) / max(len(seen), 1)
            right[index] += np.sum(unseen @ learn_weights(seen, options, step).values > 0)
    return learn_weights(differences, options, choices[int(right.argmax())])


def _stabilising_scale(differences: Floats) -> Floats:
    deviations = differences.std(axis=0, dtype=np.float64)
    informative = (deviations > 1e-9) & (differences.mean(axis=0) > _CHANCE * deviations)
    scale: Floats = np.divide(1, deviations, out=np.zeros_like(deviations), where=informative)
    return scale


def _shares(weights: Floats) -> Floats:
    """Scale the weights to sum to 1. If all are zero, make them equal."""
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, 1.0)
    shares: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return shares


@compiled
def _iterate(differences: Floats, start: Floats, aggressiveness: float) -> Floats:
    count, channels = differences.shape
    iterates, eta = np.empty((count, channels)), start.copy()
    for triplet in range(count):
        v, margin, square = differences[triplet], 0.0, 0.0
        for channel in range(channels):
            margin += eta[channel] * v[channel]
            square += v[channel] * v[channel]
        tau = min(aggressiveness, max(0.0, 1 - margin) / square) if square > 0 else 0.0
        for channel in range(channels):
            iterates[triplet, channel] = eta[channel] = max(0.0, eta[channel] + tau * v[channel])
    return iterates

"""Topics by k-means and by NMF, and the word counts that NMF and LDA work on."""

from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np

from spark_bovw.common.types import Floats
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.encoding import Codebooks
from spark_bovw.learning.packing import Encodings, at_unit_length, unpack
from spark_bovw.learning.partitions import Partitions, Sums
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.search.centres import closeness, find_centres
from spark_bovw.learning.vocabulary.kmeans import KMeans

_ROUNDS = 10
_TOLERANCE = 1e-3
_SHARPNESS = 10.0  # of k-means' shares, for vectors of unit length
_PENALTY = 0.02  # of a typical image's norm
_START_STEPS = 300
_START_SWEEPS = 2
_SWEEPS = 200
_SETTLED = 1e-4
LENGTH = 200  # words in each image, so that a large image weighs no more than a small one


class Topics(Protocol):
    def shares(self, rows: Floats) -> tuple[Floats, Floats]:
        """(images, topics), each row summing to 1; and how typical each is of its first topic."""

    def statistics(self, rows: Floats) -> Sums:
        """Return the sums that `step` needs, including one named `loss`."""

    def step(self, sums: Sums) -> Self: ...


def refined(model: Topics, data: Partitions[Floats]) -> Topics:
    earlier = np.inf
    for _ in range(_ROUNDS):
        sums = data.total(partial(type(model).statistics, model))
        model = model.step(sums)
        loss = float(sums["loss"])
        if earlier - loss <= _TOLERANCE * loss:
            break
        earlier = loss
    return model


@dataclass(frozen=True)
class Clusters:
    centres: Floats

    @classmethod
    def start(cls, sample: Floats, count: int, seed: int) -> "Clusters":
        return cls(find_centres(sample, count, seed))

    def statistics(self, rows: Floats) -> Sums:
        sums = KMeans(self.centres).statistics(rows)
        return {"sums": sums, "loss": sums[:, -1].sum()}

    def step(self, sums: Sums) -> "Clusters":
        return Clusters(KMeans(self.centres).step(sums["sums"], self.centres).words)

    def shares(self, rows: Floats) -> tuple[Floats, Floats]:
        near = closeness(rows, self.centres)
        return as_shares(np.exp(_SHARPNESS * near)), near.max(axis=1)


@dataclass(frozen=True)
class Parts:
    """NMF: the non-negative W and H that minimise |X - W H|^2 / 2 + penalty |W|_1.

    H's rows have unit length, or the penalty could be escaped by growing them.
    """

    parts: Floats
    penalty: float

    @classmethod
    def start(cls, sample: Floats, count: int, seed: int) -> "Parts":
        penalty = _PENALTY * float(np.linalg.norm(sample, axis=1).mean())
        model = cls(at_unit_length(np.maximum(find_centres(sample, count, seed), 0)), penalty)
        amounts = np.zeros((len(model.parts), len(sample)), np.float32)
        for _ in range(_START_STEPS):
            model._improve(amounts, sample, _START_SWEEPS)
            model = model.step({"squares": amounts @ amounts.T, "products": amounts @ sample})
        return model

    def amounts(self, rows: Floats) -> Floats:
        """Return W, the amount of each part in each row."""
        amounts = np.zeros((len(self.parts), len(rows)), np.float32)
        self._improve(amounts, rows, _SWEEPS)
        return amounts.T

    def statistics(self, rows: Floats) -> Sums:
        amounts = self.amounts(rows)
        loss = np.square(rows - amounts @ self.parts).sum() / 2 + self.penalty * amounts.sum()
        return {"squares": amounts.T @ amounts, "products": amounts.T @ rows, "loss": loss}

    def step(self, sums: Sums) -> "Parts":
        parts = self.parts.copy()
        squares = sums["squares"]
        for n in np.tile(np.arange(len(parts)), _START_SWEEPS):
            best = np.maximum(
                sums["products"][n] - squares[n] @ parts + squares[n, n] * parts[n], 0
            )
            if (length := np.linalg.norm(best)) > 0:
                parts[n] = best / length
        return Parts(parts, self.penalty)

    def shares(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return each topic's share of each image's words, and each image's largest share."""
        shares = as_shares(self.amounts(rows) * self.parts.sum(axis=1))
        return shares, shares.max(axis=1)

    def _improve(self, amounts: Floats, rows: Floats, sweeps: int) -> None:
        """Coordinate descent on W's transpose, in place."""
        gram = self.parts @ self.parts.T
        pulls = self.parts @ rows.T - np.float32(self.penalty)
        for _ in range(sweeps):
            before = amounts.copy()
            for n in range(len(amounts)):
                amounts[n] = np.maximum(amounts[n] + pulls[n] - gram[n] @ amounts, 0)
            if np.abs(amounts - before).max() <= _SETTLED * amounts.max():
                return


def as_shares(amounts: Floats) -> Floats:
    """Scale each row to sum to 1. A row of zeros gets equal shares."""
    amounts = np.where(amounts.any(axis=1, keepdims=True), amounts, 1)
    shares: Floats = (amounts / amounts.sum(axis=1, keepdims=True)).astype(np.float32)
    return shares


def counting_channels(recipe: Recipe) -> list[str]:
    return [
        name
        for name, channel in recipe.channels.items()
        if channel.encoder.is_histogram and getattr(channel.encoder, "pooling", "") == "average"
    ]


def word_counts(codebooks: Codebooks, encodings: Encodings) -> Floats:
    """The channels' words side by side, with the root, the pyramid and tf-idf undone."""
    parts = []
    for name, packed in encodings.items():
        channel = codebooks.recipe.channels[name]
        idf = codebooks.dictionaries[name].idf
        cells = np.count_nonzero(pyramid_of(channel.pyramid).levels == 0)
        values = unpack(packed[:, : cells * channel.words]) ** (2 if channel.sqrt else 1)
        counts = values.reshape(len(values), cells, -1).sum(axis=1)
        parts.append(_of_length(counts if idf is None else counts / np.maximum(idf, 1e-6)))
    return np.hstack(parts) / np.float32(len(parts))


def signed_counts(vectors: Floats) -> Floats:
    """Make word counts from vectors: each value's positive and negative parts are two words."""
    return _of_length(np.maximum(np.hstack([vectors, -vectors]), 0))


def _of_length(counts: Floats) -> Floats:
    scaled: Floats = counts * (LENGTH / np.maximum(counts.sum(axis=1, keepdims=True), 1e-12))
    return scaled

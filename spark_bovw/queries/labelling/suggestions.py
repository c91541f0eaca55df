"""The labels that a model suggests, and how often those are right on the random sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.light_model import LightModel
from spark_bovw.learning.metrics import Accuracy
from spark_bovw.learning.search.byte_vectors import ByteVectors
from spark_bovw.queries.labelling.label_set import LabelSet

_MOST_FITTED = 4000  # labels, so that a fit takes milliseconds
_BLOCK = 8192  # vectors that are turned into floats at a time
_STILL_FRESH = 0.8  # A trained model suggests while it has seen this share of the labels.


@dataclass(frozen=True)
class TrainedLabels:
    """What the real model predicts for each row."""

    labels: pa.ChunkedArray
    classes: frozenset[str]
    taught: int
    """How many labels it was trained on."""


@dataclass(frozen=True)
class Suggester:
    vectors: ByteVectors
    labels: LabelSet
    trained: TrainedLabels | None

    @cached_property
    def source(self) -> str | None:
        """`trained`, `light`, or None while there are fewer than two classes."""
        knows_all = self.trained is not None and self.trained.classes >= set(self._classes)
        if self.trained and knows_all and self.trained.taught >= self._fresh_count:
            return "trained"
        return "light" if self._model else None

    def suggested(self, rows: Integers) -> pa.Array:
        if self.trained and self.source == "trained":
            return self.trained.labels.take(rows).combine_chunks()
        if self._model is None or not len(rows):
            return pa.nulls(len(rows), pa.string())
        blocks = np.split(rows, range(_BLOCK, len(rows), _BLOCK))
        best = [self._model.margins(self.vectors[block]).argmax(axis=1) for block in blocks]
        return pa.array(self._classes, pa.string()).take(np.concatenate(best))

    @cached_property
    def for_all(self) -> pa.Array:
        return self.suggested(np.arange(len(self.labels.numbers)))

    def doubts(self, vectors: Floats) -> Floats:
        return self._model.doubts(vectors) if self._model else np.ones(len(vectors), np.float32)

    def accuracy(self) -> Accuracy | None:
        sample = self.labels.sample
        if self.source is None or not len(sample):
            return None
        pairs = zip(sample, self.suggested(sample).to_pylist(), strict=True)
        return Accuracy.of(np.array([self.labels.label(row) == guess for row, guess in pairs]))

    @cached_property
    def fitted_rows(self) -> Integers:
        """The training images; or if those are many, equally few of each large class."""
        rows = self.labels.training
        if len(rows) <= _MOST_FITTED:
            return rows
        rows = generator(0, "light model").permutation(rows)
        numbers = self.labels.numbers[rows]
        order = np.argsort(numbers, kind="stable")
        ranks = np.arange(len(rows)) - np.searchsorted(numbers[order], numbers[order])
        return rows[order[np.argsort(ranks, kind="stable")[:_MOST_FITTED]]]

    @property
    def _fresh_count(self) -> float:
        return _STILL_FRESH * len(self.labels.training)

    @cached_property
    def _classes(self) -> Sequence[str]:
        return [self.labels.names[n] for n in np.unique(self.labels.numbers[self.fitted_rows])]

    @cached_property
    def _model(self) -> LightModel | None:
        if len(self._classes) < 2:
            return None
        _, numbers = np.unique(self.labels.numbers[self.fitted_rows], return_inverse=True)
        return LightModel.fit(self.vectors[self.fitted_rows], numbers)

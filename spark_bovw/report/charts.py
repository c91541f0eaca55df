"""The numbers behind a report's charts. The browser draws them, so that labels stay text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from spark_bovw.common.arrow import Batches
from spark_bovw.common.types import Floats, Integers
from spark_bovw.learning.metrics import Trade
from spark_bovw.report.thumbnails import data_uri

_MATRIX_CLASSES = 120
_MATRIX_CELLS = 5000
_PAIRS = 12
_CURVES = 8  # how many classes get a curve of misses; those with the most are chosen

Curve = list[list[float]]


class MatrixCell(NamedTuple):
    row: int
    column: int
    images: int
    share: float
    """Of the true class."""


class ConfusedPair(NamedTuple):
    truth: str
    predicted: str
    images: int
    share: float


@dataclass(frozen=True)
class ConfusionChart:
    classes: list[str]
    """Those with the most errors."""
    pitch: int
    """The side of a cell, in pixels."""
    cells: list[MatrixCell]
    pairs: list[ConfusedPair]

    @classmethod
    def of(cls, classes: Sequence[str], counts: Integers) -> "ConfusionChart":
        mistakes = counts - np.diag(counts.diagonal())
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        worst_first = np.argsort(-(mistakes + mistakes.T).sum(axis=1), kind="stable")
        kept = np.sort(worst_first[:_MATRIX_CLASSES])
        shown = counts[np.ix_(kept, kept)]
        cells = [
            MatrixCell(row, column, shown[row, column], shares[kept[row], kept[column]])
            for row, column in _largest(shown, _MATRIX_CELLS)
        ]
        pairs = [
            ConfusedPair(classes[row], classes[column], counts[row, column], shares[row, column])
            for row, column in _largest(mistakes, _PAIRS)
        ]
        pitch = int(np.clip(700 // len(kept), 9, 44))
        return cls([classes[label] for label in kept], pitch, cells, pairs)


@dataclass(frozen=True)
class TradeChart:
    """What reviewing buys. A curve's points start with the share that is reviewed."""

    errors: Curve
    misses: list[tuple[str, Curve]]
    reliability: list[tuple[float, float, int]]

    @classmethod
    def of(cls, classes: Sequence[str], predictions: Batches) -> "TradeChart":
        trade = Trade.of(len(classes))
        for rows in predictions:
            truth = pc.index_in(rows["true_label"], pa.array(classes)).to_numpy()
            is_right = pc.equal(rows["true_label"], rows["label"]).to_numpy()
            trade.add(truth, is_right, rows["probability"].to_numpy())
        reviewed, errors, misses = trade.curves()
        _, steps = np.unique(reviewed, return_index=True)

        def curve(values: Floats) -> Curve:
            points: Curve = np.column_stack([reviewed, values])[steps].tolist()
            return points

        unreviewed_misses = misses[:, 0]
        worst = np.argsort(-unreviewed_misses, kind="stable")[:_CURVES]
        missed = [(classes[n], curve(misses[n])) for n in worst if unreviewed_misses[n]]
        return cls(curve(errors), missed, trade.reliability())


class ClassSpan(NamedTuple):
    label: int
    start: int
    size: int


@dataclass(frozen=True, kw_only=True)
class KernelChart:
    uri: str
    images: int
    darkest: float
    brightest: float
    spans: list[ClassSpan]

    @classmethod
    def of(cls, kernel: Floats, labels: Integers) -> "KernelChart":
        """The images are sorted by class. The colour scale ignores the diagonal."""
        values = kernel.astype(np.float32)
        low, high = np.quantile(values[~np.eye(len(values), dtype=bool)], [0.02, 0.995])
        levels = np.clip((values - low) / max(high - low, 1e-6), 0, 1)
        colours = cv2.applyColorMap((255 * levels).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
        picture = Image.fromarray(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB))
        spans = zip(*np.unique(labels, return_index=True, return_counts=True), strict=True)
        return cls(
            uri=data_uri(picture, "PNG" if len(labels) < 250 else "JPEG"),
            images=len(labels),
            darkest=low,
            brightest=high,
            spans=[ClassSpan(*span) for span in spans],
        )


def _largest(counts: Integers, limit: int) -> list[tuple[int, int]]:
    """The rows and columns of the largest counts that are not 0."""
    order = np.argsort(-counts, axis=None, kind="stable")[:limit]
    return [divmod(int(place), len(counts)) for place in order if counts.flat[place]]

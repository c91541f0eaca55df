"""Whether a batch of images differs from those that a model held out, in a way that matters.

Some classes are harder than others. So the held-out images are first weighted to the batch's mix
of classes, and another mix alone raises no alarm. The test is on *strangeness*, the square of
novelty, in which a few very novel images count for more than many slightly novel ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from spark_bovw.common.types import Array, Floats, Integers
from spark_bovw.learning.decisions.rule import HeldOutResults

POWER = 2
FEWEST_IMAGES = 20

_DEVIATION = (1 / (2 * POWER + 1) - 1 / (POWER + 1) ** 2) ** 0.5  # of a uniform rank's strangeness
_MATTERS = 0.04  # the least rise of the batch's mean strangeness that raises the alarm
_MATTERS_IN_A_LABEL = 0.02  # the same, where the images of one label cause it all
_SURE = 2.0  # standard errors
_SURE_IN_A_LABEL = 3.0
_FEWEST_IN_A_LABEL = 10
_MIX_MOVED = 0.05  # the least change of a label's share that is reported
_MIX_ROUNDS = 30
_DIGITS = 4  # Further ones depend on the order in which an engine adds.


@dataclass(frozen=True)
class BatchTotals:
    """Sums over the images that got each label, in the order of the model's classes."""

    images: Array
    novelty: Array
    strangeness: Array
    probability: Array


@dataclass(frozen=True, kw_only=True)
class Shift:
    batch: float
    held_out: float

    @property
    def rise(self) -> float:
        return self.batch - self.held_out


@dataclass(frozen=True, kw_only=True)
class Drift:
    alarm: bool = False
    findings: Sequence[str] = ()
    """What moved, in sentences."""
    novelty: Shift | None = None
    confidence: Shift | None = None
    """The mean probability of the label."""
    mix: Mapping[str, Shift] = field(default_factory=dict)
    """The shares of the labels that have moved, the largest change first."""
    novel_labels: Sequence[str] = ()
    """Those whose images are far more novel than they should be."""


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """A model's held-out images: each one's true class, its label, and how it was scored."""

    truth: Integers
    first: Integers
    novelty: Floats
    probability: Floats | None

    @classmethod
    def of(cls, results: HeldOutResults, novelty: Floats | None) -> "Baseline":
        """Where no `novelty` was stored, the rank of an image's lead stands for it."""
        if novelty is None:
            novelty = 1 - (results.lead.argsort().argsort() + 0.5) / len(results.lead)
        known = ~np.isnan(novelty)
        return cls(
            truth=results.truth[known],
            first=results.first[known],
            novelty=novelty[known],
            probability=None if results.probability is None else results.probability[known],
        )

    @classmethod
    def of_one_class(cls, novelty: Floats) -> "Baseline":
        first = np.zeros(len(novelty), np.int64)
        return cls(truth=first, first=first, novelty=novelty, probability=None)

    def compared(self, batch: BatchTotals, classes: Sequence[str]) -> Drift:
        count = batch.images.sum()
        shares = batch.images / count
        weights = self._weights(shares)

        def by_label(values: Floats) -> Array:
            return np.bincount(self.first, values, len(classes))

        # A label that no held-out image got is expected to be as strange as the usual image.
        is_new = by_label(weights) == 0
        strangeness = self.novelty**POWER
        expected = by_label(weights * strangeness) + is_new * shares * strangeness.mean()
        rises = batch.strangeness / count - expected
        variances = _DEVIATION**2 * (shares / count + by_label(weights**2))
        has_risen = rises.sum() > max(_MATTERS, _SURE * variances.sum() ** 0.5)
        is_novel = rises > np.maximum(_MATTERS_IN_A_LABEL, _SURE_IN_A_LABEL * variances**0.5)
        is_novel &= ~is_new & (batch.images >= _FEWEST_IN_A_LABEL)
        is_judged = count >= FEWEST_IMAGES

        def shift(totals: Floats, held_out: Floats | None) -> Shift | None:
            if held_out is None:
                return None
            mean = float(totals.sum() / count)
            usual = float(np.average(held_out, weights=weights if weights.any() else None))
            return Shift(batch=round(mean, _DIGITS), held_out=round(usual, _DIGITS))

        return Drift(
            alarm=bool(is_judged and (has_risen or is_novel.any())),
            novelty=shift(batch.novelty, self.novelty),
            confidence=shift(batch.probability, self.probability),
            mix=self._moved_labels(shares, count, classes) if is_judged else {},
            novel_labels=[classes[n] for n in np.argsort(-rises) if is_judged and is_novel[n]],
        )

    def _weights(self, shares: Floats) -> Floats:
        """Weights under which the held-out images get labels in these shares.

        The mix of true classes behind them is found by expectation maximisation.
        """
        sizes = np.bincount(self.truth)
        prior = np.full(len(self.truth), 1 / len(self.truth))
        for _ in range(_MIX_ROUNDS):
            claimed = np.maximum(np.bincount(self.first, prior, len(shares)), 1e-30)
            weights: Floats = prior * (shares / claimed)[self.first]
            prior = np.bincount(self.truth, weights)[self.truth] / sizes[self.truth]
        return weights

    def _moved_labels(
        self, shares: Floats, count: float, classes: Sequence[str]
    ) -> dict[str, Shift]:
        usual = np.bincount(self.first, minlength=len(classes)) / len(self.first)
        changes = np.abs(shares - usual)
        middle = (shares + usual) / 2
        errors = np.sqrt(middle * (1 - middle) * (1 / count + 1 / len(self.first)))
        has_moved = changes > np.maximum(_MIX_MOVED, _SURE_IN_A_LABEL * errors)
        return {
            classes[n]: Shift(batch=float(shares[n]), held_out=float(usual[n]))
            for n in np.argsort(-changes, kind="stable")
            if has_moved[n]
        }

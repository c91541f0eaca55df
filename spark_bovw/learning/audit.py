"""How much worse than the archive's usual images an image is, in each of a few ways.

A score is a ratio to the archive's own worse quartile, so that in a set of dark or smooth images
only the much darker or smoother ones stand out. That quartile counts as no better than an ordinary
photo's, or else a set of very good images would make junk of merely good ones.
"""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.common.types import Floats, Integers, Mask

SAMPLE_IMAGES = 4096

# What an ordinary photo has of each fault, as `_faults` measures them.
_ORDINARY = {
    "blurry": 1 / 0.57,
    "dark": 1 / 200,
    "bright": 1 / 200,
    "flat": 1 / 20,
    "tiny": 1 / 512,
    "odd_shape": 1.5,
    "noise": 4,
    "outlier": 0.1,
}
FLAGS = (*_ORDINARY, "unreadable")

_BLANK = 100  # the score of an image of one colour
_NEIGHBOURS = 0.002  # as a share of the sample
_BATCH = 2048


class AuditOptions(Options):
    """The score from which [`audit`](cleaning.md#the-flags) gives each flag."""

    blurry: float = Field(2.1, gt=0)
    """How many times softer its edges are than usual."""
    dark: float = Field(2.5, gt=0)
    """How many times darker its highlights are than usual."""
    bright: float = Field(1.9, gt=0)
    """How many times closer to white its shadows are than usual."""
    flat: float = Field(6, gt=0)
    """How many times less contrast it has than usual."""
    tiny: float = Field(3, gt=0)
    """How many times shorter its sides are than usual."""
    odd_shape: float = Field(2.5, gt=0)
    """How many times more oblong it is than usual."""
    noise: float = Field(3, gt=0)
    """How many times grainier its smoothest parts are than usual."""
    outlier: float = Field(2.2, gt=0)
    """How far it is from the images most like it: 0 for the median image, 1 for one in ten."""

    @property
    def thresholds(self) -> list[float]:
        """In the order of `FLAGS`."""
        return [getattr(self, flag, 1) for flag in FLAGS]


class Measures(NamedTuple):
    statistics: Floats
    """From `vision.quality`."""
    sizes: Integers
    """(images, 2)."""
    is_flat: Mask
    vectors: Floats


class Reference(NamedTuple):
    """What is usual, by a sample of the archive."""

    zero: Floats
    """The faults from which scores count. Every image is some way from its neighbours."""
    unit: Floats
    vectors: Floats

    @classmethod
    def of(cls, sample: Measures) -> "Reference":
        faults, zero = _faults(sample, sample.vectors), np.zeros(len(_ORDINARY))
        usual = np.quantile(faults, 0.75, axis=0)
        zero[-1], usual[-1] = np.quantile(faults[:, -1], (0.5, 0.9))
        return cls(zero, np.maximum(usual - zero, [*_ORDINARY.values()]), sample.vectors)

    def scores(self, images: Measures) -> Floats:
        """(images, `FLAGS`), rounded so that no engine's arithmetic shows."""
        scores = np.zeros((len(images.sizes), len(FLAGS)))
        scores[:, :-1] = (_faults(images, self.vectors) - self.zero).clip(0) / self.unit
        scores[images.is_flat, FLAGS.index("flat")] = _BLANK
        for flag in ("blurry", "outlier"):  # These would say nothing more of a blank image.
            scores[images.is_flat, FLAGS.index(flag)] = 0
        return scores.round(3)


def _faults(images: Measures, sample: Floats) -> Floats:
    """(images, faults). More is worse."""
    highlights, shadows, contrast, sharpness, grain = images.statistics.T
    short, long = np.sort(images.sizes, axis=1).T
    qualities = sharpness.clip(0.01), highlights.clip(1), shadows.clip(1), contrast.clip(0.2)
    lacks = [1 / each for each in (*qualities, np.sqrt(short * long))]
    return np.column_stack([*lacks, long / short, grain, _isolation(images.vectors, sample)])


def _isolation(vectors: Floats, sample: Floats) -> Floats:
    """One less the mean cosine with its nearest in the sample. The first may be itself."""
    count = min(len(sample), 1 + max(3, round(_NEIGHBOURS * len(sample))))
    found = np.zeros(len(vectors))
    for start in range(0, len(vectors), _BATCH) if count > 1 else ():
        cosines = vectors[start : start + _BATCH] @ sample.T
        nearest = np.sort(np.partition(cosines, -count, axis=1)[:, -count:], axis=1)
        found[start : start + _BATCH] = 1 - nearest[:, :-1].mean(axis=1)
    return found

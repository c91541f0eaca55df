"""How much worse than the archive's usual images an image is, in each of a few ways.

A score is a fault divided by its upper quartile in the archive, so among dark or smooth images
only the much darker or smoother ones stand out. The divisor is at least an ordinary photo's
value. Otherwise, merely good images would be flagged in a set of very good ones.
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
_CRISP = 1.25  # 1 / sharpness of a crisp photo
_SOFT = 6  # the largest 1 / sharpness that is not lost in noise
_NARROW = 0.7  # Most sharp photos have a smaller edge width than this.
_WIDE = 1.3  # Nearly all have a smaller one than this.


class AuditOptions(Options):
    """The scores at which [`audit`](selecting.md#the-flags) starts to give each flag."""

    blurry: float = Field(2.1, gt=0)
    """Flag an image whose edges are this many times softer than usual."""
    dark: float = Field(2.5, gt=0)
    """Flag an image whose highlights are this many times darker than usual."""
    bright: float = Field(1.9, gt=0)
    """Flag an image whose shadows are this many times closer to white than usual."""
    flat: float = Field(6, gt=0)
    """Flag an image that has this many times less contrast than usual."""
    tiny: float = Field(3, gt=0)
    """Flag an image whose sides are this many times shorter than usual."""
    odd_shape: float = Field(2.5, gt=0)
    """Flag an image whose ratio of long side to short side is this many times the usual."""
    noise: float = Field(3, gt=0)
    """Flag an image whose smoothest parts are this many times grainier than usual."""
    outlier: float = Field(2.2, gt=0)
    """Flag an image this far from its neighbours: 0 is the median, and 1 the 90th percentile."""

    @property
    def thresholds(self) -> list[float]:
        """In the order of `FLAGS`."""
        return [getattr(self, flag, 1) for flag in FLAGS]


class Measures(NamedTuple):
    statistics: Floats
    edge_widths: Floats
    """Both are from `vision.quality`."""
    sizes: Integers
    """(images, 2)."""
    is_flat: Mask
    vectors: Floats


class Reference(NamedTuple):
    """The usual level of each fault, estimated from a sample of the archive."""

    zero: Floats
    """The value of each fault that scores 0. For `outlier` it is the median, and else 0."""
    unit: Floats
    vectors: Floats

    @classmethod
    def of(cls, sample: Measures) -> "Reference":
        faults = _faults(sample, sample.vectors)
        zero = np.zeros(len(_ORDINARY))
        usual = np.quantile(faults, 0.75, axis=0)
        zero[-1], usual[-1] = np.quantile(faults[:, -1], (0.5, 0.9))
        return cls(zero, np.maximum(usual - zero, [*_ORDINARY.values()]), sample.vectors)

    def scores(self, images: Measures) -> Floats:
        """Return (images, `FLAGS`) scores, rounded so that all engines give the same values."""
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
    qualities = highlights.clip(1), shadows.clip(1), contrast.clip(0.2)
    lacks = [1 / each for each in (*qualities, np.sqrt(short * long))]
    softness = _softness(sharpness, images.edge_widths)
    isolation = _isolation(images.vectors, sample)
    return np.column_stack([softness, *lacks, long / short, grain, isolation])


def _softness(sharpness: Floats, edge_widths: Floats) -> Floats:
    """Join two signs of blur into one that grows from the slightest blur to the heaviest.

    Lost `sharpness` shows a slight blur in any picture, but a heavy one leaves only noise to
    measure. Edge width goes on growing, but varies more between sharp pictures. So wide edges first
    add to the softness of a picture that is soft already, and very wide ones decide alone.
    """
    fine = 1 / sharpness.clip(1 / _SOFT)
    widened = fine + 1.5 * (fine - _CRISP).clip(0) * (edge_widths - _NARROW).clip(0)
    softness = np.maximum(widened, (edge_widths / _WIDE) ** 6)
    # Past `_SOFT` it grows far more slowly, so that a smooth archive has no wild scores.
    slowed: Floats = np.minimum(softness, _SOFT * (softness / _SOFT) ** 0.25)
    return slowed


def _isolation(vectors: Floats, sample: Floats) -> Floats:
    """Return 1 minus each vector's mean cosine with its nearest neighbours in the sample.

    The very nearest is skipped, since it may be the image itself.
    """
    count = min(len(sample), 1 + max(3, round(_NEIGHBOURS * len(sample))))
    found = np.zeros(len(vectors))
    if count <= 1:
        return found
    for start in range(0, len(vectors), _BATCH):
        cosines = vectors[start : start + _BATCH] @ sample.T
        nearest = np.sort(np.partition(cosines, -count, axis=1)[:, -count:], axis=1)
        found[start : start + _BATCH] = 1 - nearest[:, :-1].mean(axis=1)
    return found

"""One comparison, and its row in a table."""

from dataclasses import dataclass

import numpy as np

from benchmarks.support.tables import Row
from benchmarks.support.timing import duration, with_range
from spark_bovw.common.types import Floats

HEADER = ("Measure", "Against", "Ours", "Theirs", "Times as fast", "Agreement")


@dataclass(frozen=True)
class Race:
    measure: str
    against: str
    times: Floats
    """(2, rounds) seconds: ours, and theirs."""
    agreement: str = ""

    @property
    def row(self) -> Row:
        ours, theirs = self.times
        ratios = theirs / ours
        speed = with_range(ratios, 1 if ratios.min() > 2 else 2)
        return self.measure, self.against, duration(ours), duration(theirs), speed, self.agreement


def cosines(ours: np.ndarray, theirs: Floats) -> Floats:
    """Row by row, where either is not zero."""
    kept = ours.any(axis=1) | theirs.any(axis=1)
    left = ours[kept].astype(np.float32)
    right = theirs[kept]
    norms = np.linalg.norm(left, axis=1) * np.linalg.norm(right, axis=1)
    return np.asarray(np.einsum("ij,ij->i", left, right) / np.maximum(norms, 1e-9))

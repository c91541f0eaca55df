"""Labels that the other images speak against."""

import numpy as np

from spark_bovw.common.types import Floats, Integers


def leads(margins: Floats, labels: Integers) -> tuple[Floats, Integers]:
    """How far each image's own class is ahead of its best rival, and that rival."""
    rows, others = np.arange(len(labels)), margins.copy()
    others[rows, labels] = -np.inf
    return margins[rows, labels] - others.max(axis=1), others.argmax(axis=1)

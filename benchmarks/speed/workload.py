"""The images and the dictionaries that the one-core comparisons share."""

from functools import cache

import numpy as np

from benchmarks.support import in_memory
from benchmarks.support.data import SCENES
from spark_bovw.common.types import Bytes
from spark_bovw.config.loading import load_settings
from spark_bovw.learning.encoding import Codebooks, describe
from spark_bovw.networks.preparation import with_weights

IMAGES = 45
ROUNDS = 7


@cache
def images() -> list[bytes]:
    return SCENES.sample(IMAGES)


@cache
def codebooks(preset: str) -> Codebooks:
    return in_memory.fit_codebooks(with_weights(load_settings(preset)), SCENES.sample(101))


@cache
def descriptors() -> list[Bytes]:
    """`paper`'s, for each image."""
    return [describe(codebooks("paper").recipe, data)["sift"].values for data in images()]


def paper_words() -> list[np.ndarray]:
    return [dictionary["words"] for dictionary in codebooks("paper").dictionaries.values()]

"""The bounded sample of descriptors that dictionaries are learned from."""

from typing import Literal

import numpy as np
from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.common.randomness import generator
from spark_bovw.common.types import Integers
from spark_bovw.learning.encoding import ImageFeatures

_LEAST_PARTITIONS, _PARTITION_DESCRIPTORS = 8, 100_000


class ExtractOptions(Options):
    """Which descriptors are stored."""

    keep: Literal["sample", "all"] = "sample"
    """`all` also stores every descriptor with its position, and `encode` then reads them."""
    sample_size: int = Field(150_000, ge=1, le=20_000_000)
    """The most descriptors of each kind in the sample."""
    sample_images: int = Field(1000, ge=1, le=1_000_000)
    """The most images that they come from."""

    @property
    def images(self) -> int:
        return min(self.sample_images, self.sample_size)

    def partition_starts(self, images: int) -> Integers:
        """The sample alone fixes its partitions, so dictionaries do not depend on the engine."""
        count = min(images, max(_LEAST_PARTITIONS, self.sample_size // _PARTITION_DESCRIPTORS))
        return np.arange(count) * images // count


def sample_image(described: ImageFeatures, quota: int, seed: int, name: str) -> ImageFeatures:
    """At most `quota` descriptors of each kind, in random order."""
    sample = {}
    for kind, features in described.items():
        random = generator(seed, "sample", name)
        sample[kind] = features.take(random.choice(len(features), min(quota, len(features)), False))
    return sample

"""The bounded sample of descriptors that dictionaries are learned from."""

from typing import Literal

from pydantic import Field

from spark_bovw.common.options import Options
from spark_bovw.common.randomness import generator
from spark_bovw.learning.encoding import ImageFeatures


class ExtractOptions(Options):
    """Which descriptors are stored."""

    keep: Literal["sample", "all"] = "sample"
    """`all` also stores every descriptor with its position, and `encode` then reads them."""
    sample_size: int = Field(150_000, ge=1, le=20_000_000)
    """The most descriptors of each kind in the sample."""
    sample_images: int = Field(1000, ge=1, le=1_000_000)
    """The most training images that they come from."""

    @property
    def images(self) -> int:
        return min(self.sample_images, self.sample_size)


def sample_image(described: ImageFeatures, quota: int, seed: int, image_id: str) -> ImageFeatures:
    """At most `quota` descriptors of each kind, in random order."""
    sample = {}
    for name, features in described.items():
        random = generator(seed, "sample", image_id)
        sample[name] = features.take(random.choice(len(features), min(quota, len(features)), False))
    return sample

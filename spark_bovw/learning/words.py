"""Text search that runs a large network on only a sample of the images.

A large network, the *teacher*, puts images and phrases in one space. It describes a few
*examples*, and kernel ridge regression maps every other image's cheap vector into that space.
"""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_serializer

from spark_bovw.common.options import Options
from spark_bovw.common.types import Floats, Integers
from spark_bovw.common.uris import without_secrets
from spark_bovw.learning.search.centres import typical
from spark_bovw.learning.search.nearest import exactly
from spark_bovw.learning.search.varied import farthest_first

MAP_EXAMPLES = 8192  # Their kernel matrix takes 270 MB.
LEAST_MATCH = 0.05
"""SigLIP gives a phrase and an unrelated image a lower cosine than about this."""

_RIDGE = 0.1
_BATCH = 2048
_MOST_TYPICAL = 2000  # k-means is slow for more


class TextOptions(Options):
    """[Search by words](words.md). Adding this table to an index's settings turns it on."""

    examples: Annotated[int, Field(ge=10, le=50_000)] | Literal["all"] = 5000
    """How many images the teacher (SigLIP) describes. An update adds more if new images differ."""
    source: str = Field("google/siglip-base-patch16-224", min_length=1)
    """SigLIP, by its name on Hugging Face or as a folder of its files."""

    @field_serializer("source")
    def _stored_source(self, source: str) -> str:
        return without_secrets(source)


def as_words(name: str) -> str:
    """Split a class name such as `living_room` or `LivingRoom` into its words."""
    return re.sub("_|(?<=[a-z]{2})(?=[A-Z])|(?<=^No)(?=[A-Z])", " ", name)


def as_phrase(name: str) -> str:
    return f"a photo of a {as_words(name)}"


def first_examples(vectors: Floats, count: int, seed: int) -> Integers:
    """Choose the teacher's first examples: typical images, and then those farthest from them."""
    common = typical(vectors, min(count // 2, _MOST_TYPICAL), seed)
    return np.append(common, more_examples(vectors, vectors[common], count - len(common)))


def more_examples(vectors: Floats, examples: Floats, count: int, reach: float = 0) -> Integers:
    """Choose up to `count` vectors, the farthest from the examples, while `gaps` exceed `reach`."""
    order, found = farthest_first(vectors, count, gaps(vectors, examples))
    return order[found > max(reach, 1e-5)]


def gaps(vectors: Floats, examples: Floats) -> Floats:
    """Each unit vector's squared distance to the nearest example."""
    cosines, _ = exactly(examples, vectors, 1)
    squares: Floats = 2 - 2 * cosines[:, 0]
    return squares.clip(0)


@dataclass(frozen=True)
class WordMap:
    examples: Floats
    coefficients: Floats
    mean: Floats

    @classmethod
    def fit(cls, examples: Floats, taught: Floats) -> "WordMap":
        """Fit the map from the examples' cheap vectors to the teacher's vectors, `taught`."""
        from scipy.linalg import solve

        gram = _kernel(examples, examples)
        mean = taught.mean(axis=0)
        gram[np.diag_indices_from(gram)] += _RIDGE
        return cls(examples, solve(gram, taught - mean, overwrite_a=True, assume_a="pos"), mean)

    def __call__(self, vectors: Floats) -> Floats:
        """Estimate the teacher's vectors, unnormalised: far from all examples, near the mean."""
        batches = np.split(vectors, range(_BATCH, len(vectors), _BATCH))
        return np.vstack(
            [_kernel(batch, self.examples) @ self.coefficients + self.mean for batch in batches]
        )


def _kernel(rows: Floats, columns: Floats) -> Floats:
    cosines = rows @ columns.T
    cosines -= 1
    values: Floats = np.exp(cosines, out=cosines)
    return values

"""A channel: one way of comparing two images."""

from typing import Annotated

import numpy as np
from pydantic import Field, StringConstraints, model_validator

from spark_bovw.common.options import GrowingOptions
from spark_bovw.common.types import Array, Floats
from spark_bovw.errors import InputError
from spark_bovw.learning.encoders import AnyEncoder
from spark_bovw.learning.encoders.base import Encoder, signed_root
from spark_bovw.learning.encoders.pyramid import LevelWeights, pyramid_of
from spark_bovw.learning.encoders.votes import Hard
from spark_bovw.learning.kernels import AnyKernel
from spark_bovw.learning.kernels.base import Kernel
from spark_bovw.learning.kernels.intersection import Intersection
from spark_bovw.learning.kinds import or_plug_in, with_package
from spark_bovw.learning.packing import Packed, pack, unpack
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import MAX_WORDS
from spark_bovw.learning.vocabulary.projection import project
from spark_bovw.learning.vocabulary.sparse import MAX_SPARSE_WORDS
from spark_bovw.vision.features import BYTE_NORM, Descriptor, Features

_Source = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+(\.[a-z0-9_]+)?$")]
Grid = Annotated[str, StringConstraints(pattern=r"^([1-9]|1[0-6])x([1-9]|1[0-6])$")]


_BY_KIND = Field(discriminator="kind")
_Encoder = Annotated[AnyEncoder, _BY_KIND, or_plug_in(Encoder), with_package(Encoder)]
_Kernel = Annotated[AnyKernel, _BY_KIND, or_plug_in(Kernel), with_package(Kernel)]


class Channel(GrowingOptions):
    """Descriptor, dictionary, encoder, pyramid and kernel."""

    added = ("standardise",)

    descriptor: _Source
    """The name of a table under `descriptors`. Channels that share one compute it once."""
    pca: int | None = Field(None, ge=1)
    """Reduce the descriptors to this many dimensions."""
    whiten: bool = False
    """Give the principal components equal variance."""
    xy: float = Field(0.0, ge=0)
    """Append each patch's position, multiplied by this; 1 is a good start."""
    words: int = Field(200, ge=1, le=MAX_WORDS)
    """The dictionary's size: k-means centres, or Gaussians for Fisher vectors."""
    snapshot: int | None = Field(None, ge=0, le=200)
    """Take the dictionary as it was after this iteration. Same-size dictionaries share one run."""
    encoder: _Encoder = Hard.model_construct()
    """An encoder's kind, or a table with `kind` and its options."""
    pyramid: tuple[Grid, ...] = Field(("1x1", "2x2", "4x4"), min_length=1)
    """The grid of each level, as rows x columns."""
    level_weights: LevelWeights = "equal"
    """`lazebnik` doubles each level from the third; `per_cell` normalises each cell and level."""
    tf_idf: bool = False
    """Multiply each word by log(images / images that hold it)."""
    sqrt: bool = False
    """Take the square root of the weighted encoding, before normalising it."""
    standardise: bool = False
    """Give each value the same mean and deviation over the images that dictionaries learn from."""
    kernel: _Kernel = Intersection.model_construct()
    """A kernel's kind, or a table with `kind` and its options."""

    @model_validator(mode="after")
    def _makes_sense(self) -> "Channel":
        encoder = self.encoder
        if encoder.is_signed and self.kernel.norm == 1:
            raise ValueError(self._sign_mismatch)
        if self.tf_idf and not encoder.is_histogram:
            raise ValueError(f"tf_idf weighs counts of words, which {encoder.kind} does not make")
        if encoder.learns == "sparse" and self.words > MAX_SPARSE_WORDS:
            raise ValueError(f"the sparse encoder takes at most {MAX_SPARSE_WORDS:,} words")
        if self.standardise and (self.kernel.norm == 1 or self.tf_idf or self.finds_flaws):
            raise ValueError(
                'standardise makes negative values, so it needs kernel = "linear" or "rbf". It '
                "goes with neither tf_idf nor the distances encoder"
            )
        if self.whiten and not self.pca:
            raise ValueError("whiten needs pca")
        if encoder.learns == "nothing" and (self.pca or self.xy or self.snapshot is not None):
            raise ValueError(
                f"the {encoder.kind} encoder has no dictionary for pca, xy or snapshot"
            )
        is_bare = not (self.pca or self.sqrt) and self.snapshot is None and self.pyramid == ("1x1",)
        if self.finds_flaws and not (is_bare and self.kernel.kind == "linear"):
            raise ValueError(
                'the distances encoder needs pyramid = ["1x1"] and kernel = "linear", and takes '
                "no pca, sqrt or snapshot"
            )
        return self

    @property
    def finds_flaws(self) -> bool:
        return self.encoder.learns == "examples"

    @property
    def has_layout(self) -> bool:
        """Whether its pyramid has levels beyond the whole image."""
        return len(self.pyramid) > 1 and self.pyramid[0] == "1x1"

    def first_cell(self, encodings: Packed) -> Packed:
        """What the encodings would be if the pyramid had only the whole image."""
        length = encodings.shape[1] // len(pyramid_of(self.pyramid).levels)
        values = unpack(encodings[:, :length])
        return pack(values / _norms(values, self.kernel.norm))

    def mismatch(self, descriptor: Descriptor) -> str | None:
        """Why this channel cannot take that descriptor."""
        is_direct = self.encoder.learns == "nothing"
        if not descriptor.is_local and not (is_direct and self.pyramid == ("1x1",)):
            return 'a whole-window descriptor needs encoder = "direct" and pyramid = ["1x1"]'
        if descriptor.value_type == "signed" and self.encoder.keeps_signs and self.kernel.norm == 1:
            return self._sign_mismatch
        if (self.pca or 0) > descriptor.dimensions:
            return f"pca = {self.pca} exceeds the descriptor's {descriptor.dimensions} values"
        return None

    @property
    def _sign_mismatch(self) -> str:
        return (
            f"the {self.kernel.kind} kernel compares histograms, but these {self.encoder.kind} "
            'encodings have negative values; set kernel = "linear"'
        )

    @property
    def keeps_bytes(self) -> bool:
        """Whether descriptors that are bytes reach the dictionary as such."""
        return self.encoder.uses_nearest and not self.pca and not self.xy

    @property
    def space(self) -> tuple[object, ...]:
        """Equal for channels whose `points` are the same."""
        return self.descriptor, self.pca, self.whiten, self.xy, self.keeps_bytes

    def points(self, features: Features, projection: Floats | None) -> Array:
        """The descriptors in the dictionary's space."""
        points = features.values
        if projection is not None:
            points = project(points, projection, 2 if self.xy else 0)
        elif not self.keeps_bytes:
            if points.dtype == np.uint8:
                points = points * np.float32(1 / BYTE_NORM)
            if self.xy:
                points = np.pad(points, ((0, 0), (0, 2)))
        if self.xy:
            points[:, -2] = self.xy * (features.frames[:, 0] - 0.5)
            points[:, -1] = self.xy * (features.frames[:, 1] - 0.5)
        return points

    def finish(self, cells: Floats, dictionary: Dictionary) -> Floats:
        """From pooled cells to one vector, normalised for the kernel; all zeros stay so."""
        if self.finds_flaws:
            return cells.ravel()
        if self.kernel.norm == 1 and cells.min() < 0:
            raise InputError(self._sign_mismatch)
        weights = pyramid_of(self.pyramid).cell_weights(self.level_weights)
        if dictionary.idf is not None:
            cells = cells * dictionary.idf
        if not self.encoder.is_histogram:
            weights = np.divide(np.sqrt(weights), _norms(cells, 2))
        elif self.level_weights == "per_cell":
            weights = np.divide(weights, _norms(cells, 1))
        values: Floats = (cells * weights).reshape(1, -1)
        values = signed_root(values) if self.sqrt else values
        values = values / _norms(values, self.kernel.norm)
        if dictionary.standardisation is not None and values.any():
            centre, factors = dictionary.standardisation
            values = (values - centre) * factors
            values /= _norms(values, 2)
        encoding: Floats = values[0]
        return encoding

    def length(self, descriptor: Descriptor) -> int:
        dimensions = (self.pca or descriptor.dimensions) + (2 if self.xy else 0)
        cells = len(pyramid_of(self.pyramid).levels)
        return cells * self.encoder.cell_length(self.words, dimensions)


def _norms(rows: Floats, order: int) -> Floats:
    norms = rows.sum(axis=1) if order == 1 else np.sqrt(np.einsum("ij,ij->i", rows, rows))
    safe: Floats = np.where(norms > 0, norms, 1)[:, None]
    return safe

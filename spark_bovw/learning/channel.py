"""A channel, one way of comparing two images, and the recipe that holds several."""

from collections.abc import Collection
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from spark_bovw.common.options import Options
from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.encoders import AnyEncoder
from spark_bovw.learning.encoders.base import signed_root
from spark_bovw.learning.encoders.pyramid import LevelWeights, pyramid_of
from spark_bovw.learning.encoders.votes import Hard
from spark_bovw.learning.kernels import AnyKernel
from spark_bovw.learning.kernels.base import AdditiveKernel, Kernel
from spark_bovw.learning.kernels.intersection import Intersection
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import MAX_WORDS
from spark_bovw.learning.vocabulary.projection import project
from spark_bovw.vision.descriptors import AnyDescriptor
from spark_bovw.vision.features import BYTE_NORM, Descriptor, Features
from spark_bovw.vision.prepare import Preparation

MAX_ENCODING_LENGTH = 1_000_000  # over all channels; a task holds a chunk of encodings in memory

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
Grid = Annotated[str, StringConstraints(pattern=r"^([1-9]|1[0-6])x([1-9]|1[0-6])$")]


def _as_table(value: Any) -> Any:
    return {"kind": value} if isinstance(value, str) else value


_BY_KIND, _OR_BY_NAME = Field(discriminator="kind"), BeforeValidator(_as_table)


class Channel(Options):
    """Descriptor, dictionary, encoder, pyramid and kernel."""

    descriptor: Name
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
    encoder: Annotated[AnyEncoder, _BY_KIND, _OR_BY_NAME] = Hard.model_construct()
    """An encoder's kind, or a table with `kind` and its options."""
    pyramid: tuple[Grid, ...] = Field(("1x1", "2x2", "4x4"), min_length=1)
    """The grid of each level, as rows x columns."""
    level_weights: LevelWeights = "equal"
    """`lazebnik` doubles each level from the third; `per_cell` normalises each cell and level."""
    tf_idf: bool = False
    """Multiply each word by log(images / images that hold it)."""
    sqrt: bool = False
    """Take the square root of the weighted encoding, before normalising it."""
    kernel: Annotated[AnyKernel, _BY_KIND, _OR_BY_NAME] = Intersection.model_construct()
    """A kernel's kind, or a table with `kind` and its options."""

    @model_validator(mode="after")
    def _makes_sense(self) -> "Channel":
        encoder = self.encoder
        if encoder.is_signed and self.kernel.norm == 1:
            raise ValueError(
                f"the {self.kernel.kind} kernel compares histograms, but {encoder.kind} encodings "
                'have negative values; set kernel = "linear"'
            )
        if self.tf_idf and not encoder.is_histogram:
            raise ValueError(f"tf_idf weighs counts of words, which {encoder.kind} does not make")
        if self.whiten and not self.pca:
            raise ValueError("whiten needs pca")
        if encoder.learns == "nothing" and (self.pca or self.xy or self.snapshot is not None):
            raise ValueError(
                f"the {encoder.kind} encoder has no dictionary for pca, xy or snapshot"
            )
        return self

    @property
    def on_bytes(self) -> bool:
        return self.encoder.uses_nearest and not self.pca and not self.xy

    @property
    def space(self) -> tuple[object, ...]:
        """Equal for channels whose `points` are the same."""
        return self.descriptor, self.pca, self.whiten, self.xy, self.on_bytes

    def points(self, features: Features, projection: Floats | None) -> Array:
        """The descriptors in the dictionary's space."""
        if self.on_bytes:
            return features.values
        if projection is None:
            points = np.divide(features.values, BYTE_NORM, dtype=np.float32)
        else:
            points = project(features.values, projection)
        return np.hstack([points, self.xy * (features.frames[:, :2] - 0.5)]) if self.xy else points

    def finish(self, cells: Floats, dictionary: Dictionary) -> Floats:
        """From pooled cells to one vector, normalised for the kernel; all zeros stay so."""
        weights = pyramid_of(self.pyramid).cell_weights(self.level_weights)
        if dictionary.idf is not None:
            cells = cells * dictionary.idf
        if not self.encoder.is_histogram:
            weights = np.divide(np.sqrt(weights), _norms(cells, 2))
        elif self.level_weights == "per_cell":
            weights = np.divide(weights, _norms(cells, 1))
        values: Floats = (cells * weights).reshape(1, -1)
        values = signed_root(values) if self.sqrt else values
        encoding: Floats = values[0] / _norms(values, self.kernel.norm)[0]
        return encoding

    def length(self, descriptor: Descriptor) -> int:
        dimensions = (self.pca or descriptor.dimensions) + (2 if self.xy else 0)
        cells = len(pyramid_of(self.pyramid).levels)
        return cells * self.encoder.cell_length(self.words, dimensions)


class Recipe(Options):
    """Everything that decides how an image is encoded and compared."""

    image: Preparation = Preparation.model_construct()
    descriptors: dict[Name, Annotated[AnyDescriptor, _BY_KIND]]
    channels: dict[Name, Channel] = Field(min_length=1)

    @model_validator(mode="after")
    def _channels_suit_their_descriptors(self) -> "Recipe":
        for name, channel in self.channels.items():
            if problem := self._mismatch(channel):
                raise ValueError(f"channels.{name}: {problem}")
        if (total := sum(self.lengths.values())) > MAX_ENCODING_LENGTH:
            raise ValueError(
                f"an image's encodings would hold {total:,} values, and the limit is "
                f"{MAX_ENCODING_LENGTH:,}; use fewer words, a smaller pyramid or pca"
            )
        return self

    def _mismatch(self, channel: Channel) -> str | None:
        descriptor = self.descriptors.get(channel.descriptor)
        if descriptor is None:
            known = ", ".join(self.descriptors) or "none"
            return f"there is no descriptor named {channel.descriptor!r}; there are: {known}"
        whole = channel.encoder.learns == "nothing" and channel.pyramid == ("1x1",)
        if not descriptor.is_local and not whole:
            return 'a whole-window descriptor needs encoder = "direct" and pyramid = ["1x1"]'
        if (channel.pca or 0) > descriptor.dimensions:
            return f"pca = {channel.pca} exceeds the descriptor's {descriptor.dimensions} values"
        return None

    def only(self, channels: Collection[str]) -> "Recipe":
        """Some of the channels, with the descriptors that they use."""
        kept = {name: each for name, each in self.channels.items() if name in channels}
        used = {c.descriptor: self.descriptors[c.descriptor] for c in kept.values()}
        return Recipe.model_construct(image=self.image, descriptors=used, channels=kept)

    def dictionary_settings(self, name: str) -> list[object]:
        """As JSON values, all of the recipe that bears on one channel's dictionary."""
        channel = self.channels[name]
        early = channel.plain("descriptor", "pyramid", "level_weights", "sqrt", "kernel")
        return [self.image.plain(), self.descriptors[channel.descriptor].plain(), early]

    def encoding_settings(self, name: str) -> list[object]:
        """The same for its encodings."""
        channel = self.channels[name]
        late = channel.plain("descriptor", "kernel")
        return [*self.dictionary_settings(name), late, channel.kernel.norm]

    @property
    def used_descriptors(self) -> dict[str, Descriptor]:
        return {c.descriptor: self.descriptors[c.descriptor] for c in self.channels.values()}

    @property
    def lengths(self) -> dict[str, int]:
        return {name: c.length(self.descriptors[c.descriptor]) for name, c in self.channels.items()}

    @property
    def kernels_by_channel(self) -> dict[str, Kernel]:
        return {name: channel.kernel for name, channel in self.channels.items()}

    @property
    def not_additive(self) -> list[str]:
        """The channels whose kernel is not a sum over bins."""
        return [n for n, c in self.channels.items() if not isinstance(c.kernel, AdditiveKernel)]

    @property
    def needs_idf(self) -> bool:
        return any(channel.tf_idf for channel in self.channels.values())

    @property
    def needs_colour(self) -> bool:
        return any(descriptor.needs_colour for descriptor in self.used_descriptors.values())


def _norms(rows: Floats, order: int) -> Floats:
    norms = rows.sum(axis=1) if order == 1 else np.sqrt(np.einsum("ij,ij->i", rows, rows))
    safe: Floats = np.where(norms > 0, norms, 1)[:, None]
    return safe

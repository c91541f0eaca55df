"""A recipe: how images are prepared, their descriptors, and the channels over those."""

from collections.abc import Collection, Mapping
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from spark_bovw.common.options import Options
from spark_bovw.errors import InputError
from spark_bovw.learning.channel import Channel
from spark_bovw.learning.kernels.base import AdditiveKernel, Kernel
from spark_bovw.learning.kinds import or_plug_in, with_package
from spark_bovw.vision.descriptors import AnyDescriptor
from spark_bovw.vision.features import Descriptor
from spark_bovw.vision.network import Network
from spark_bovw.vision.prepare import Preparation
from spark_bovw.vision.runtime import Graph

MAX_ENCODING_LENGTH = 1_000_000  # over all channels; a task holds a chunk of encodings in memory

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
_Descriptor = Annotated[
    AnyDescriptor, Field(discriminator="kind"), or_plug_in(Descriptor), with_package(Descriptor)
]


class Recipe(Options):
    """Everything that decides how an image is encoded and compared."""

    image: Preparation = Preparation.model_construct()
    descriptors: dict[Name, _Descriptor]
    channels: dict[Name, Channel] = Field(min_length=1)

    @model_validator(mode="after")
    def _channels_suit_their_descriptors(self) -> "Recipe":
        for name, channel in self.channels.items():
            if (descriptor := self._descriptors_and_parts.get(channel.descriptor)) is None:
                raise ValueError(
                    f"channels.{name}: there is no descriptor named {channel.descriptor!r}; "
                    f"there are: {', '.join(self._descriptors_and_parts) or 'none'}"
                )
            if problem := channel.mismatch(descriptor):
                raise ValueError(f"channels.{name}: {problem}")
        if len({channel.finds_flaws for channel in self.channels.values()}) > 1:
            raise ValueError("either all channels have the distances encoder, or none does")
        if self.image.tile and not self.finds_flaws:
            raise ValueError("image.tile is for flaw models, such as those of --config flaws")
        if self.image.symmetry != "none" and self.finds_flaws:
            raise ValueError("image.symmetry is for classifiers, and a flaw model cannot take it")
        if (total := sum(self.lengths.values())) > MAX_ENCODING_LENGTH:
            raise ValueError(
                f"an image's encodings would hold {total:,} values, and the limit is "
                f"{MAX_ENCODING_LENGTH:,}; use fewer words, a smaller pyramid or pca"
            )
        return self

    def only(self, channels: Collection[str]) -> "Recipe":
        """Some of the channels, with the descriptors that they use."""
        kept = {name: each for name, each in self.channels.items() if name in channels}
        names = (channel.descriptor.partition(".")[0] for channel in kept.values())
        used = {name: self.descriptors[name] for name in names}
        return Recipe.model_construct(image=self.image, descriptors=used, channels=kept)

    def dictionary_settings(self, name: str) -> list[object]:
        """Return, as JSON values, the settings that affect one channel's dictionary."""
        channel = self.channels[name]
        late = () if channel.standardise else ("pyramid", "level_weights", "sqrt")
        early = channel.plain("descriptor", "kernel", *late)
        return [self.image.plain(), self._descriptors_and_parts[channel.descriptor].plain(), early]

    def encoding_settings(self, name: str) -> list[object]:
        """Return, as JSON values, the settings that affect one channel's encodings."""
        channel = self.channels[name]
        late = channel.plain("descriptor", "kernel")
        return [*self.dictionary_settings(name), late, channel.kernel.norm]

    def with_graphs(self, graphs: Mapping[str, Graph]) -> Self:
        """Return a copy whose networks hold these weights, which are keyed by descriptor name."""
        prepared = {name: self.networks[name].holding(graph) for name, graph in graphs.items()}
        return self.model_copy(update={"descriptors": self.descriptors | prepared})

    def searches_bytes(self, name: str) -> bool:
        channel = self.channels[name]
        return (
            channel.keeps_bytes
            and self._descriptors_and_parts[channel.descriptor].value_type == "bytes"
        )

    @property
    def _descriptors_and_parts(self) -> dict[str, Descriptor]:
        """All descriptors and their parts, keyed by the name that a channel uses for them."""
        named = self.descriptors.items()
        parts = {f"{name}.{key}": part for name, each in named for key, part in each.parts.items()}
        return {**self.descriptors, **parts}

    @property
    def used_descriptors(self) -> dict[str, Descriptor]:
        available = self._descriptors_and_parts
        names = (channel.descriptor for channel in self.channels.values())
        return {name: available[name] for name in names}

    @property
    def networks(self) -> dict[str, Network]:
        """The network descriptors that some channel uses."""
        used = self.only(self.channels).descriptors.items()
        return {name: each for name, each in used if isinstance(each, Network)}

    @property
    def learners(self) -> list[str]:
        """The channels that have a dictionary."""
        return [name for name, each in self.channels.items() if each.encoder.learns != "nothing"]

    @property
    def lengths(self) -> dict[str, int]:
        used = self.used_descriptors
        return {name: each.length(used[each.descriptor]) for name, each in self.channels.items()}

    @property
    def kernels_by_channel(self) -> dict[str, Kernel]:
        return {name: channel.kernel for name, channel in self.channels.items()}

    @property
    def not_additive(self) -> list[str]:
        """The channels whose kernel is not a sum over bins."""
        kernels = self.kernels_by_channel
        return [name for name, kernel in kernels.items() if not isinstance(kernel, AdditiveKernel)]

    @property
    def finds_flaws(self) -> bool:
        return any(channel.finds_flaws for channel in self.channels.values())

    @property
    def placed_twins(self) -> dict[str, str]:
        """For each channel with `xy`, a channel that compares the same patches without it."""
        channels = self.channels.items()
        unplaced = {each.descriptor: name for name, each in channels if not each.xy}
        placed = {name: each.descriptor for name, each in channels if each.xy}
        return {name: unplaced[source] for name, source in placed.items() if source in unplaced}

    def refuse_flaws(self, user: str) -> None:
        """Refuse a flaw recipe, whose encodings are mere distances that only `run` can use."""
        if self.finds_flaws:
            raise InputError(
                f"{user} needs a preset that describes images, such as default or network; the "
                "settings of a flaw model are only for spark-bovw run"
            )

    @property
    def whole_image_learners(self) -> list[str]:
        """The channels that learn from whole images, and not only from a sample of patches."""
        return [name for name, each in self.channels.items() if each.tf_idf or each.standardise]

    @property
    def searched(self) -> "Recipe":
        """The channels in an image's short vector.

        Standardising magnifies faint differences, which help an SVM and mislead a search.
        """
        plain = [name for name, each in self.channels.items() if not each.standardise]
        return self.only(plain or self.channels)

    @property
    def needs_colour(self) -> bool:
        return any(descriptor.needs_colour for descriptor in self.used_descriptors.values())

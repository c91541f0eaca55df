"""From an image to one encoding a channel."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from PIL import Image

from spark_bovw.common.randomness import content_id
from spark_bovw.common.types import Array, Floats
from spark_bovw.learning.encoders.base import Bag
from spark_bovw.learning.encoders.pyramid import pyramid_of
from spark_bovw.learning.packing import Encodings, pack, unpack
from spark_bovw.learning.recipe import Recipe
from spark_bovw.learning.vocabulary.dictionary import Dictionary
from spark_bovw.learning.vocabulary.nearest import WordSearch
from spark_bovw.vision.decode import MAX_PIXELS
from spark_bovw.vision.features import Features
from spark_bovw.vision.runtime import Graph
from spark_bovw.vision.symmetry import describe_forms
from spark_bovw.vision.tiles import Box, in_image, tile_boxes

ImageFeatures = Mapping[str, Features]  # by the descriptor's name
_NO_WORDS = np.empty(0, np.int32)


def describe(
    recipe: Recipe,
    source: bytes | Image.Image,
    max_pixels: int = MAX_PIXELS,
    only: Collection[str] | None = None,
) -> ImageFeatures:
    """Each descriptor that a channel uses, or `only` those so named, computed once."""
    pixels = recipe.image.pixels(source, colour=recipe.needs_colour, max_pixels=max_pixels)
    return describe_pixels(recipe, pixels, only)


def describe_pixels(
    recipe: Recipe, pixels: Image.Image, only: Collection[str] | None = None
) -> ImageFeatures:
    used = recipe.used_descriptors
    if only is not None:
        used = {name: descriptor for name, descriptor in used.items() if name in only}

    def described(image: Image.Image) -> ImageFeatures:
        picture = recipe.image.picture(image)
        return {name: each.describe(picture) for name, each in used.items()}

    def of_tile(box: Box) -> ImageFeatures:
        tile = recipe.image.resized(pixels.crop(box))
        return {
            name: Features(features.values, in_image(features.frames, box, pixels.size))
            for name, features in described(tile).items()
        }

    if recipe.image.symmetry != "none":
        return describe_forms(recipe.image, used, pixels)
    if recipe.image.tile:
        return join([*map(of_tile, tile_boxes(pixels.size, recipe.image.tile))])
    return described(pixels)


def join(parts: Sequence[ImageFeatures]) -> ImageFeatures:
    return {
        name: Features(
            np.concatenate([part[name].values for part in parts]),
            np.concatenate([part[name].frames for part in parts]),
        )
        for name in parts[0]
    }


@dataclass(frozen=True)
class _ChannelGroup:
    """The channels whose descriptors lie in one space."""

    names: list[str]
    searched: list[str]
    """Those that need each descriptor's nearest word, in the order of `search`."""
    search: WordSearch | None


@dataclass(frozen=True)
class Codebooks:
    """A recipe with its dictionaries."""

    recipe: Recipe
    dictionaries: dict[str, Dictionary]

    def encode(self, images: Iterable[ImageFeatures]) -> Encodings:
        rows = {name: bytearray() for name in self.recipe.channels}
        for described in images:
            for name, cells in self.pool(described):
                encoding = self.recipe.channels[name].finish(cells, self.dictionaries[name])
                rows[name] += pack(encoding).data
        return {
            name: np.frombuffer(rows[name], np.uint16).reshape(-1, length)
            for name, length in self.recipe.lengths.items()
        }

    def pool(self, described: ImageFeatures) -> Iterator[tuple[str, Floats]]:
        """Each channel's cells, before any weighting."""
        for name, bag in self.bags(described):
            channel = self.recipe.channels[name]
            pyramid = pyramid_of(channel.pyramid)
            yield name, channel.encoder.pool(bag, self.dictionaries[name], pyramid)

    def bags(self, described: ImageFeatures) -> Iterator[tuple[str, Bag]]:
        """Each channel's descriptors. Channels in one space share a projection and a search."""
        for group in self._groups:
            first = group.names[0]
            channel = self.recipe.channels[first]
            features = described[channel.descriptor]
            points = channel.points(features, self.dictionaries[first].projection)
            nearest = {}
            if group.search:
                nearest = dict(zip(group.searched, group.search(points), strict=True))
            grids = {name: self.recipe.channels[name].pyramid for name in group.names}
            tiles = {each: pyramid_of(each).locate(features.frames) for each in {*grids.values()}}
            for name in group.names:
                yield name, Bag(points, tiles[grids[name]], nearest.get(name, _NO_WORDS))

    @cached_property
    def _groups(self) -> list[_ChannelGroup]:
        channels = self.recipe.channels
        by_space = defaultdict(list)
        for name, channel in channels.items():
            by_space[channel.space].append(name)
        groups = []
        for names in by_space.values():
            searched = [name for name in names if channels[name].encoder.uses_nearest]
            words = [self.dictionaries[name]["words"] for name in searched]
            on_bytes = self.recipe.searches_bytes(names[0])
            search = WordSearch(words, on_bytes=on_bytes) if words else None
            groups.append(_ChannelGroup(names, searched, search))
        return groups

    def only(self, channels: Collection[str]) -> "Codebooks":
        if self.recipe.channels.keys() == {*channels}:
            return self  # with its searches
        recipe = self.recipe.only(channels)
        return Codebooks(recipe, {name: self.dictionaries[name] for name in recipe.channels})

    def identity(self, channel: str) -> str:
        """Equal for channels that give equal encodings."""
        return content_id(
            self.recipe.encoding_settings(channel), self.dictionaries[channel].arrays()
        )

    def arrays(self) -> dict[str, Array]:
        networks = self.recipe.networks.items()
        graphs = {
            f"{name}.onnx": np.frombuffer(each.graph.data, np.uint8) for name, each in networks
        }
        return graphs | {
            f"{name}.{part}": array
            for name, dictionary in self.dictionaries.items()
            for part, array in dictionary.arrays().items()
        }

    @classmethod
    def from_arrays(cls, recipe: Recipe, arrays: Mapping[str, Array]) -> "Codebooks":
        dictionaries = {
            name: Dictionary(*(arrays.get(f"{name}.{part.name}") for part in fields(Dictionary)))
            for name in recipe.channels
        }
        graphs = {name: Graph.of(arrays[f"{name}.onnx"].tobytes()) for name in recipe.networks}
        return cls(recipe.with_graphs(graphs), dictionaries)

    def __reduce__(self) -> tuple[object, ...]:
        return Codebooks, (self.recipe, self.dictionaries)  # The searches are rebuilt where used.


def as_vectors(recipe: Recipe, encodings: Encodings) -> Floats:
    """All channels side by side, at unit length, which suits linear learners.

    Histograms are square-rooted, so that dot products give the Hellinger kernel.
    """
    parts = [
        np.sqrt(unpack(encodings[name])) if kernel.norm == 1 else unpack(encodings[name])
        for name, kernel in recipe.kernels_by_channel.items()
    ]
    return np.hstack(parts) / np.float32(len(parts) ** 0.5)


def stack(batches: Iterable[Encodings]) -> Encodings:
    parts = list(batches)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def select(encodings: Encodings, rows: Array | slice) -> Encodings:
    return {name: values[rows] for name, values in encodings.items()}

"""A pretrained network as a descriptor: one vector an image, and a grid of patches.

Each image passes through the network alone. Dynamic int8 takes its scales from the whole batch, so
an image's result would otherwise depend on its neighbours.
"""

from collections.abc import Mapping
from typing import Literal, Self

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, PrivateAttr, field_serializer

from spark_bovw.common.options import GrowingOptions
from spark_bovw.common.types import Array, Floats
from spark_bovw.common.uris import without_secrets
from spark_bovw.errors import InputError
from spark_bovw.vision.features import Descriptor, Picture, Side, ValueType, whole_frame
from spark_bovw.vision.runtime import Graph

WEIGHT_SETTINGS = ("source", "size", "precision", "antialias", "layers")
"""These decide the prepared weights."""
_LEADING_TOKENS = 8  # at most: the class token, and registers
_REACH = 3  # A frame's side, in cells of the grid. A token sees well past its own pixels.


def layer_output(layer: int) -> str:
    """The name of the output with a layer's tokens, shaped (1, tokens, length)."""
    return f"layer{layer}"


class Network(Descriptor, GrowingOptions):
    """An ONNX network. A channel takes `NAME` for its vector, or `NAME.patches`."""

    added = ("layers",)

    kind: Literal["network"] = "network"
    source: str = Field("facebook/dinov2-small", min_length=1)
    """An `.onnx` file; or DINOv2, by its name on Hugging Face or as a folder of its files."""
    size: tuple[Side, Side] = (224, 224)
    """Each image is stretched to this width and height."""
    precision: Literal["int8", "float32"] = "int8"
    """The precision of DINOv2's matrix products. An `.onnx` file runs as it is."""
    antialias: bool = False
    """Antialias DINOv2's position embeddings as they shrink, unlike the transformers library."""
    layers: tuple[PositiveInt, ...] = ()
    """Layers of DINOv2, counted from 1, that channels take as `NAME.token4` or `NAME.patches4`."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    """The means that are subtracted from red, green and blue, which run from 0 to 1."""
    deviation: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.229, 0.224, 0.225)
    """The deviations by which red, green and blue are divided, after `mean` is subtracted."""
    vector: str = "vector"
    """The name of the network's output that holds the image's vector, of shape (1, length)."""
    patches: str = "patches"
    """The name of the patches' output, shaped (1, length, rows, columns) or (1, tokens, length)."""
    length: int = Field(384, ge=1)
    """The number of values in the image's vector."""
    patch_length: int | None = Field(None, ge=1)
    """The number of values in each patch's descriptor. Unset: `length`."""
    sha256: str | None = None
    """The required hash of the weights' file or their prepared form. A job stores the latter."""
    _graph: Graph | None = PrivateAttr(None)

    @property
    def name(self) -> str:
        """The source, as it may be stored and shown."""
        return without_secrets(self.source)

    @field_serializer("source")
    def _stored_source(self, _: str) -> str:
        return self.name

    @property
    def graph(self) -> Graph:
        """The prepared weights."""
        assert self._graph
        return self._graph

    def holding(self, graph: Graph) -> Self:
        prepared = self.model_copy(update={"source": self.name, "sha256": graph.sha256})
        prepared._graph = graph
        return prepared

    @property
    def dimensions(self) -> int:
        return self.length

    @property
    def value_type(self) -> ValueType:
        return "signed"

    @property
    def is_local(self) -> bool:
        return False

    @property
    def needs_colour(self) -> bool:
        return True

    @property
    def parts(self) -> Mapping[str, Descriptor]:
        parts: dict[str, Descriptor] = {
            "patches": Patches.model_construct(network=self, drop_below=self.drop_below)
        }
        for layer in self.layers:
            parts[f"token{layer}"] = InnerToken.model_construct(network=self, layer=layer)
            parts[f"patches{layer}"] = Patches.model_construct(
                network=self, drop_below=self.drop_below, layer=layer
            )
        return parts

    @property
    def absent_layers(self) -> list[int]:
        """Those of `layers` that the prepared network does not give."""
        outputs = {each.name for each in self.graph.session.get_outputs()}
        return [layer for layer in self.layers if layer_output(layer) not in outputs]

    def compute(self, picture: Picture) -> tuple[Floats, Floats]:
        values = self.output(picture, self.vector, "vector")
        if values.shape[:2] != (1, self.length) or values.size != self.length:
            raise self.misfit(self.vector, values, f"(1, {self.length}), by the setting length")
        return _at_unit_length(values.reshape(1, -1)), whole_frame(picture)

    def output(self, picture: Picture, name: str, setting: str) -> Floats:
        """Return the output that a setting names. The network runs only once for a picture."""
        key = self.sha256, self.size, self.mean, self.deviation
        if key not in picture.memo:
            picture.memo[key] = self._run(picture)
        outputs = picture.memo[key]
        if name not in outputs:
            raise InputError(
                f"{self.source} has no output {name!r}; set {setting} to one of: "
                + ", ".join(outputs)
            )
        return np.asarray(outputs[name], np.float32)

    def misfit(self, name: str, values: Floats, expected: str) -> InputError:
        return InputError(
            f"the output {name!r} of {self.source} has the shape {values.shape}, not {expected}"
        )

    def _run(self, picture: Picture) -> dict[str, Array]:
        session = self.graph.session
        pixels = _resized(picture.unpadded, self.size).reshape(*self.size[::-1], -1)
        planes = np.empty((1, 3, *self.size[::-1]), np.float32)
        np.subtract(pixels.transpose(2, 0, 1), np.array(self.mean, "f")[:, None, None], planes[0])
        planes /= np.array(self.deviation, "f")[:, None, None]
        results = session.run(None, {session.get_inputs()[0].name: planes})
        return {end.name: each for end, each in zip(session.get_outputs(), results, strict=True)}


class InnerToken(Descriptor):
    """The class token after one of a network's layers."""

    network: Network
    layer: int

    @property
    def dimensions(self) -> int:
        return self.network.length

    @property
    def value_type(self) -> ValueType:
        return "signed"

    @property
    def is_local(self) -> bool:
        return False

    @property
    def needs_colour(self) -> bool:
        return True

    def compute(self, picture: Picture) -> tuple[Floats, Floats]:
        tokens = self.network.output(picture, layer_output(self.layer), "layers")
        return _at_unit_length(tokens[0, :1]), whole_frame(picture)


class Patches(Descriptor, GrowingOptions):
    """A network's grid, as local descriptors."""

    added = ("layer",)

    network: Network
    layer: int | None = None
    """None for the network's own output of patches."""

    @property
    def _output(self) -> str:
        return layer_output(self.layer) if self.layer else self.network.patches

    @property
    def dimensions(self) -> int:
        return self.network.patch_length or self.network.length

    @property
    def value_type(self) -> ValueType:
        return "signed"

    @property
    def needs_colour(self) -> bool:
        return True

    def compute(self, picture: Picture) -> tuple[Floats, Floats]:
        grid = self._grid(self.network.output(picture, self._output, "patches"))
        pitch = np.divide(picture.unpadded.shape[:2], grid.shape[:2])
        y, x = (np.indices(grid.shape[:2]).reshape(2, -1) + 0.5) * pitch[:, None] - 0.5
        side = np.full(len(x), _REACH * pitch.prod() ** 0.5)
        frames = np.array([x + picture.padding, y + picture.padding, side], np.float32).T
        return _at_unit_length(grid.reshape(-1, self.dimensions)), frames

    def _grid(self, values: Floats) -> Floats:
        """(rows, columns, dimensions)."""
        length = self.dimensions
        width, height = self.network.size
        if values.ndim == 4 and values.shape[:2] == (1, length):
            return values.transpose(0, 2, 3, 1).reshape(*values.shape[2:], length)
        if values.ndim == 3 and values.shape[::2] == (1, length):
            for side in range(1, min(width, height) + 1):
                rows, columns = height // side, width // side
                leading = values.shape[1] - rows * columns
                tiles_image = height % side == 0 and width % side == 0
                if tiles_image and 0 <= leading <= _LEADING_TOKENS:
                    return values[0, leading:].reshape(rows, columns, length)
        raise self.network.misfit(
            self._output,
            values,
            f"(1, {length}, rows, columns) or (1, tokens, {length}), by the setting patch_length, "
            "with tokens that tile the image",
        )


def _resized(pixels: Floats, size: tuple[int, int]) -> Floats:
    """Resize by area along a side that shrinks, and bicubically along one that grows."""
    smaller = min(size[0], pixels.shape[1]), min(size[1], pixels.shape[0])
    reduced = cv2.resize(pixels, smaller, interpolation=cv2.INTER_AREA)
    resized: Floats = cv2.resize(reduced, size, interpolation=cv2.INTER_CUBIC)
    return resized


def _at_unit_length(rows: Floats) -> Floats:
    units: Floats = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return np.ascontiguousarray(units)

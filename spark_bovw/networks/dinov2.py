"""DINOv2 (Oquab et al.) as an ONNX graph for one image size, from the weights that Meta publishes.

It has two outputs: `vector`, the class token, and `patches`, the grid of the other tokens.
"""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

from spark_bovw.common.types import Array, Floats, Json

# Without VNNI, two products of a byte and a weight are added in 16 bits. Seven bits keep that sum
# in range, so that no CPU saturates.
_LARGEST_WEIGHT = 63
_BICUBIC = Image.Resampling.BICUBIC
_FUSED = "com.microsoft"
_OPSETS, _IR_VERSION = {"": 17, _FUSED: 1}, 8


def dinov2_graph(
    config: Json,
    weights: Mapping[str, Array],
    size: tuple[int, int],
    *,
    int8: bool,
    antialias: bool,
) -> bytes:
    """`size` is the width and height, each a multiple of the patch size."""
    width, patch = config["hidden_size"], config["patch_size"]
    columns, rows = (side // patch for side in size)
    graph = _Graph(config, {name: each.astype(np.float32) for name, each in weights.items()}, int8)
    tokens = graph.embed("pixels", rows, columns, antialias)
    for layer in range(config["num_hidden_layers"]):
        tokens = graph.block(tokens, f"encoder.layer.{layer}")
    tokens = graph.normalise(tokens, "layernorm")
    graph.add("Gather", tokens, np.array(0), axis=1, output="vector")
    graph.add("Gather", tokens, 1 + np.arange(rows * columns), axis=1, output="patches")
    shapes = {
        "pixels": (1, 3, size[1], size[0]),
        "vector": (1, width),
        "patches": (1, rows * columns, width),
    }
    ends = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]
    whole = helper.make_graph(graph.nodes, "dinov2", ends[:1], ends[1:], graph.constants)
    opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
    model = helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


class _Graph:
    def __init__(self, config: Json, weights: Mapping[str, Floats], int8: bool) -> None:
        self._config, self._weights, self._int8 = config, weights, int8
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(
        self, kind: str, *inputs: str | Array, output: str = "", domain: str = "", **attributes: Any
    ) -> str:
        """Append a node, and give the name of its result."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def embed(self, pixels: str, rows: int, columns: int, antialias: bool) -> str:
        kernel, bias = self._pair("embeddings.patch_embeddings.projection")
        grid = self.add("Conv", pixels, kernel, bias, strides=kernel.shape[2:])
        flat = self.add("Reshape", grid, np.array([1, len(kernel), rows * columns]))
        patches = self.add("Transpose", flat, perm=(0, 2, 1))
        tokens = self.add("Concat", self._weights["embeddings.cls_token"], patches, axis=1)
        positions = self._weights["embeddings.position_embeddings"][0]
        resized = np.vstack([positions[:1], _regridded(positions[1:], rows, columns, antialias)])
        return self.add("Add", tokens, resized)

    def block(self, tokens: str, layer: str) -> str:
        parts = (f"{layer}.attention.attention.{each}" for each in ("query", "key", "value"))
        normal = self.normalise(tokens, f"{layer}.norm1")
        three = [self._linear(normal, *self._pair(part)) for part in parts]
        heads = self._config["num_attention_heads"]
        mixed = self.add("MultiHeadAttention", *three, domain=_FUSED, num_heads=heads)
        tokens = self._residual(tokens, mixed, layer, "attention.output.dense", "layer_scale1")
        normal = self.normalise(tokens, f"{layer}.norm2")
        hidden = self._linear(normal, *self._pair(f"{layer}.mlp.fc1"))
        hidden = self.add("Gelu", hidden, domain=_FUSED)
        return self._residual(tokens, hidden, layer, "mlp.fc2", "layer_scale2")

    def normalise(self, tokens: str, name: str) -> str:
        epsilon = self._config["layer_norm_eps"]
        return self.add("LayerNormalization", tokens, *self._pair(name), epsilon=epsilon)

    def _residual(self, tokens: str, branch: str, layer: str, linear: str, scale: str) -> str:
        """The layer's scale goes into the matrix before it."""
        matrix, bias = self._pair(f"{layer}.{linear}")
        gains = self._weights[f"{layer}.{scale}.lambda1"]
        return self.add("Add", tokens, self._linear(branch, gains[:, None] * matrix, gains * bias))

    def _linear(self, values: str, matrix: Floats, bias: Floats) -> str:
        if not self._int8:
            return self.add("Add", self.add("MatMul", values, matrix.T), bias)
        steps = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-20)) / _LARGEST_WEIGHT
        whole = np.rint(matrix.T / steps).astype(np.int8)
        return self.add("DynamicQuantizeMatMul", values, whole, steps, "", bias, domain=_FUSED)

    def _pair(self, name: str) -> tuple[Floats, Floats]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _constant(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, f"c{len(self.constants)}"))
        return f"c{len(self.constants) - 1}"


def _regridded(positions: Floats, rows: int, columns: int, antialias: bool) -> Floats:
    """A square grid, resized bicubically. OpenCV's cubic is PyTorch's; Pillow's smooths."""
    side = round(len(positions) ** 0.5)
    down, across = (
        np.asarray(Image.fromarray(np.eye(side, dtype="f")).resize((side, count), _BICUBIC))
        if antialias
        else cv2.resize(np.eye(side), (side, count), interpolation=cv2.INTER_CUBIC)
        for count in (rows, columns)
    )
    grid = np.einsum("ri,ijd->rjd", down, positions.reshape(side, side, -1))
    resized: Floats = np.einsum("cj,rjd->rcd", across, grid).astype(np.float32)
    return resized.reshape(rows * columns, -1)

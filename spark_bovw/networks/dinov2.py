"""DINOv2 (Oquab et al.) as an ONNX graph for one image size, from the weights that Meta publishes.

Its outputs are `vector`, the class token; `patches`, the grid of the other tokens; and all the
tokens after each layer that is asked for, at zero mean and unit variance.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from spark_bovw.common.types import Array, Floats
from spark_bovw.networks.graphs import FUSED, GraphWriter
from spark_bovw.vision.network import layer_output

_BICUBIC = Image.Resampling.BICUBIC


@dataclass(frozen=True, kw_only=True)
class Dinov2Config:
    """What the graph needs of the published `config.json`."""

    hidden_size: int
    patch_size: int
    num_hidden_layers: int
    num_attention_heads: int
    layer_norm_eps: float


def dinov2_graph(
    config: Dinov2Config,
    weights: Mapping[str, Array],
    size: tuple[int, int],
    *,
    int8: bool,
    antialias: bool,
    layers: Collection[int] = (),
) -> bytes:
    """`size` is the width and height, each a multiple of the patch size."""
    width = config.hidden_size
    columns, rows = (side // config.patch_size for side in size)
    graph = GraphWriter(weights, config.layer_norm_eps, "int8" if int8 else "float32")
    tokens = _embedded(graph, rows, columns, antialias)
    inner = {}
    for layer in range(config.num_hidden_layers):
        tokens = _block(graph, tokens, f"encoder.layer.{layer}", config.num_attention_heads)
        if layer + 1 in layers:
            name = layer_output(layer + 1)
            graph.add("LayerNormalization", tokens, np.ones(width, np.float32), output=name)
            inner[name] = (1, 1 + rows * columns, width)
    tokens = graph.normalise(tokens, "layernorm")
    graph.add("Gather", tokens, np.array(0), axis=1, output="vector")
    graph.add("Gather", tokens, 1 + np.arange(rows * columns), axis=1, output="patches")
    shapes = {
        "pixels": (1, 3, size[1], size[0]),
        "vector": (1, width),
        "patches": (1, rows * columns, width),
    }
    return graph.finish("dinov2", shapes | inner)


def _embedded(graph: GraphWriter, rows: int, columns: int, antialias: bool) -> str:
    patches = graph.patches("pixels", "embeddings.patch_embeddings.projection", rows * columns)
    tokens = graph.add("Concat", graph.weight("embeddings.cls_token"), patches, axis=1)
    positions = graph.weight("embeddings.position_embeddings")[0]
    resized = np.vstack([positions[:1], _regridded(positions[1:], rows, columns, antialias)])
    return graph.add("Add", tokens, resized)


def _block(graph: GraphWriter, tokens: str, layer: str, heads: int) -> str:
    def with_branch(tokens: str, branch: str, linear: str, scale: str) -> str:
        """Add a residual branch, with its LayerScale folded into the linear layer before it."""
        matrix, bias = graph.pair(f"{layer}.{linear}")
        gains = graph.weight(f"{layer}.{scale}.lambda1")
        return graph.add("Add", tokens, graph.linear(branch, gains[:, None] * matrix, gains * bias))

    parts = (f"{layer}.attention.attention.{each}" for each in ("query", "key", "value"))
    normal = graph.normalise(tokens, f"{layer}.norm1")
    query, key, value = (graph.linear(normal, *graph.pair(part)) for part in parts)
    mixed = graph.attend(query, key, value, heads)
    tokens = with_branch(tokens, mixed, "attention.output.dense", "layer_scale1")
    normal = graph.normalise(tokens, f"{layer}.norm2")
    hidden = graph.add("Gelu", graph.linear(normal, *graph.pair(f"{layer}.mlp.fc1")), domain=FUSED)
    return with_branch(tokens, hidden, "mlp.fc2", "layer_scale2")


def _regridded(positions: Floats, rows: int, columns: int, antialias: bool) -> Floats:
    """Resize a square grid bicubically. OpenCV matches PyTorch's cubic, and Pillow antialiases."""
    side = round(len(positions) ** 0.5)

    def resizing_matrix(count: int) -> Floats:
        if antialias:
            identity = Image.fromarray(np.eye(side, dtype=np.float32))
            return np.asarray(identity.resize((side, count), _BICUBIC))
        return np.asarray(cv2.resize(np.eye(side), (side, count), interpolation=cv2.INTER_CUBIC))

    down = resizing_matrix(rows)
    across = resizing_matrix(columns)
    grid = np.einsum("ri,ijd->rjd", down, positions.reshape(side, side, -1))
    resized: Floats = np.einsum("cj,rjd->rcd", across, grid).astype(np.float32)
    return resized.reshape(rows * columns, -1)

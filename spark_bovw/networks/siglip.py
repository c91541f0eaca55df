"""SigLIP (Zhai et al.) as two ONNX graphs, one for an image and one for a phrase.

Each gives one `vector`, in a space that the two share.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from spark_bovw.common.types import Array
from spark_bovw.networks.graphs import FUSED, GraphWriter, Precision


@dataclass(frozen=True, kw_only=True)
class TowerConfig:
    """The published file leaves out the settings that have these usual values."""

    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    layer_norm_eps: float = 1e-6
    image_size: int = 224


@dataclass(frozen=True, kw_only=True)
class SiglipConfig:
    """What the graphs need of the published `config.json`."""

    vision_config: TowerConfig
    text_config: TowerConfig


def image_tower(config: SiglipConfig, weights: Mapping[str, Array], precision: Precision) -> bytes:
    own = config.vision_config
    graph = GraphWriter(weights, own.layer_norm_eps, precision)
    positions = graph.weight("vision_model.embeddings.position_embedding.weight")
    patches = graph.patches("pixels", "vision_model.embeddings.patch_embedding", len(positions))
    tokens = _encoded(graph, graph.add("Add", patches, positions), "vision_model", own)
    pooled = _pooled(graph, graph.normalise(tokens, "vision_model.post_layernorm"), own)
    graph.add("Gather", pooled, np.array(0), axis=1, output="vector")
    side = own.image_size
    return graph.finish("image", {"pixels": (1, 3, side, side), "vector": (1, positions.shape[1])})


def text_tower(config: SiglipConfig, weights: Mapping[str, Array], precision: Precision) -> bytes:
    own = config.text_config
    graph = GraphWriter(weights, own.layer_norm_eps, precision)
    positions = graph.weight("text_model.embeddings.position_embedding.weight")
    table = graph.weight("text_model.embeddings.token_embedding.weight").astype(np.float16)
    words = graph.add("Cast", graph.add("Gather", table, "tokens"), to=TensorProto.FLOAT)
    tokens = _encoded(graph, graph.add("Add", words, positions), "text_model", own)
    last = graph.add("Gather", tokens, np.array(len(positions) - 1), axis=1)
    matrix, bias = graph.pair("text_model.head")
    normal = graph.normalise(last, "text_model.final_layer_norm")
    graph.add("Identity", graph.linear(normal, matrix, bias), output="vector")
    shapes = {"tokens": (1, len(positions)), "vector": (1, len(bias))}
    return graph.finish("text", shapes, TensorProto.INT64)


def _encoded(graph: GraphWriter, tokens: str, tower: str, config: TowerConfig) -> str:
    for number in range(config.num_hidden_layers):
        layer = f"{tower}.encoder.layers.{number}"
        normal = graph.normalise(tokens, f"{layer}.layer_norm1")
        query, key, value = (
            graph.linear(normal, *graph.pair(f"{layer}.self_attn.{part}_proj")) for part in "qkv"
        )
        mixed = graph.attend(query, key, value, config.num_attention_heads)
        branch = graph.linear(mixed, *graph.pair(f"{layer}.self_attn.out_proj"))
        tokens = _with_mlp(graph, graph.add("Add", tokens, branch), layer, "layer_norm2")
    return tokens


def _with_mlp(graph: GraphWriter, tokens: str, layer: str, norm: str) -> str:
    normal = graph.normalise(tokens, f"{layer}.{norm}")
    hidden = graph.linear(normal, *graph.pair(f"{layer}.mlp.fc1"))
    hidden = graph.add("FastGelu", hidden, domain=FUSED)
    return graph.add("Add", tokens, graph.linear(hidden, *graph.pair(f"{layer}.mlp.fc2")))


def _pooled(graph: GraphWriter, tokens: str, config: TowerConfig) -> str:
    """One learned probe attends to all the patches."""
    head = "vision_model.head"
    matrices = graph.weight(f"{head}.attention.in_proj_weight")
    biases = graph.weight(f"{head}.attention.in_proj_bias")
    query_matrix, key_matrix, value_matrix = np.split(matrices, 3)
    query_bias, key_bias, value_bias = np.split(biases, 3)
    query = graph.weight(f"{head}.probe") @ query_matrix.T + query_bias
    key = graph.linear(tokens, key_matrix, key_bias)
    value = graph.linear(tokens, value_matrix, value_bias)
    mixed = graph.attend(query, key, value, config.num_attention_heads)
    pooled = graph.linear(mixed, *graph.pair(f"{head}.attention.out_proj"))
    return _with_mlp(graph, pooled, head, "layernorm")

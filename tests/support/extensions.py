"""Small networks, and the example plug-ins."""

import tomllib
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.support.commands import PLUG_INS, ROOT

DINOV2 = ROOT / "tests/fixtures/dinov2"
EXTENDED = Path(__file__).with_name("extended.toml")
TINY_DINOV2 = {"source": str(DINOV2), "size": [32, 24], "length": 32}
WITH_NETWORK = (f"descriptors.dino.source='{DINOV2}'",)


def as_dino(**settings):
    """Overrides for the network presets."""
    return {f"descriptors.dino.{key}": value for key, value in settings.items()}


def register_plug_ins(folder):
    """The metadata that pip would write for the example."""
    project = tomllib.loads((PLUG_INS / "pyproject.toml").read_text())["project"]
    info = folder / "bovw_brightness-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    groups = project["entry-points"].items()
    lines = (f"[{group}]\n{k} = {v}\n" for group, entries in groups for k, v in entries.items())
    (info / "entry_points.txt").write_text("".join(lines))


def write_convolution(file, shape=("batch", 3, 24, 32), seed=0, **saving):
    """One layer of 20 random filters, whose outputs are `map` and `pooled`. Gives the filters."""
    filters = np.random.default_rng(seed).normal(size=(20, 3, 8, 8)).astype(np.float32)
    filters -= filters.mean(axis=(2, 3), keepdims=True)
    nodes = [
        helper.make_node("Conv", ["image", "filters"], ["sums"], strides=[4, 4]),
        helper.make_node("Relu", ["sums"], ["map"]),
        helper.make_node("GlobalAveragePool", ["map"], ["pooled"]),
    ]
    ends = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("map", "pooled")]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, shape)
    graph = helper.make_graph(
        nodes, "g", [image], ends, [numpy_helper.from_array(filters, "filters")]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, file, **saving)
    return filters


def convolution(file, **changes):
    """The descriptor's settings for such a file."""
    usual = {"source": str(file), "size": [32, 24], "length": 20}
    return usual | {"vector": "pooled", "patches": "map"} | changes

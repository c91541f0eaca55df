"""Writing a transformer as an ONNX graph, node by node, from its published weights."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from spark_bovw.common.types import Array, Floats

Precision = Literal["float32", "int8", "stored_as_int8"]
"""The precision of matrix products. `stored_as_int8` shrinks the file, but computes in float32."""

FUSED = "com.microsoft"  # the domain of ONNX Runtime's own operators

# Without VNNI, two products of a byte and a weight are added in 16 bits. Seven bits keep that sum
# in range, so that no CPU saturates.
_LARGEST_WEIGHT = 63
_OPSETS = {"": 17, FUSED: 1}
_IR_VERSION = 8


class GraphWriter:
    def __init__(self, weights: Mapping[str, Array], epsilon: float, precision: Precision) -> None:
        self._weights = weights
        self._epsilon = epsilon
        self._precision = precision
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def add(
        self, kind: str, *inputs: str | Array, output: str = "", domain: str = "", **attributes: Any
    ) -> str:
        """Append a node, and give the name of its result."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def patches(self, pixels: str, name: str, count: int) -> str:
        """(1, count, width) tokens, from the convolution of this name."""
        kernel, bias = self.pair(name)
        grid = self.add("Conv", pixels, kernel, bias, strides=kernel.shape[2:])
        flat = self.add("Reshape", grid, np.array([1, len(kernel), count]))
        return self.add("Transpose", flat, perm=(0, 2, 1))

    def attend(self, query: str | Array, key: str, value: str, heads: int) -> str:
        return self.add("MultiHeadAttention", query, key, value, domain=FUSED, num_heads=heads)

    def normalise(self, tokens: str, name: str) -> str:
        return self.add("LayerNormalization", tokens, *self.pair(name), epsilon=self._epsilon)

    def linear(self, values: str, matrix: Floats, bias: Floats) -> str:
        if self._precision == "float32":
            return self.add("Add", self.add("MatMul", values, matrix.T), bias)
        largest = _LARGEST_WEIGHT if self._precision == "int8" else 127
        steps = np.maximum(np.abs(matrix).max(axis=1), np.float32(1e-20)) / largest
        whole = np.rint(matrix.T / steps).astype(np.int8)
        if self._precision == "int8":
            return self.add("DynamicQuantizeMatMul", values, whole, steps, "", bias, domain=FUSED)
        widened = self.add("Mul", self.add("Cast", whole, to=TensorProto.FLOAT), steps)
        return self.add("Add", self.add("MatMul", values, widened), bias)

    def weight(self, name: str) -> Floats:
        return self._weights[name].astype(np.float32, copy=False)

    def pair(self, name: str) -> tuple[Floats, Floats]:
        return self.weight(f"{name}.weight"), self.weight(f"{name}.bias")

    def finish(
        self, name: str, shapes: Mapping[str, Sequence[int]], takes: int = TensorProto.FLOAT
    ) -> bytes:
        """Serialise the model. `shapes` has its one input, of type `takes`, then its outputs."""
        kinds = [takes, *[TensorProto.FLOAT] * (len(shapes) - 1)]
        ends = [*map(helper.make_tensor_value_info, shapes, kinds, shapes.values())]
        whole = helper.make_graph(self._nodes, name, ends[:1], ends[1:], self._constants)
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(whole, opset_imports=opsets, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _constant(self, values: Array) -> str:
        self._constants.append(numpy_helper.from_array(values, f"c{len(self._constants)}"))
        return f"c{len(self._constants) - 1}"

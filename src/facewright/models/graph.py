"""Writes ONNX graphs, one operator at a time."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from facewright.arrays import CROP_SIZE, FloatArray

Shape = Sequence[int | str]


def float_tensor(name: str, shape: Shape) -> onnx.ValueInfoProto:
    """Declare a float32 input or output. A string names a dimension that may vary."""
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def declared_sizes(value: onnx.ValueInfoProto) -> list[int]:
    """Give a declared shape, with 0 for a size that may vary."""
    return [max(dim.dim_value, 0) for dim in value.type.tensor_type.shape.dim]


def noise_faces(count: int) -> FloatArray:
    """Give recogniser inputs on which to compare two ways of running a graph."""
    shape = (count, 3, CROP_SIZE, CROP_SIZE)
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def stored_tensors(graph: onnx.GraphProto) -> dict[str, onnx.TensorProto]:
    """Give a graph's initializers and the values of its Constant nodes, by name."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            value = helper.get_attribute_value(node.attribute[0])
            if not isinstance(value, onnx.TensorProto):  # one number, or a list
                is_float = "float" in node.attribute[0].name
                value = numpy_helper.from_array(np.array(value, np.float32 if is_float else None))
            stored[node.output[0]] = value
    return stored


class Graph:
    """Nodes and weights in the making. Methods return the name of the value that they add."""

    def __init__(self, prefix: str = "") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._prefix = prefix

    def op(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Add an operator with one output."""
        output = output or f"{self._prefix}{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def weight(self, values: NDArray[Any]) -> str:
        """Add learned values."""
        name = f"{self._prefix}weight_{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def constant(self, values: ArrayLike, dtype: type = np.float32) -> str:
        """Add values that training must leave alone."""
        return self.op("Constant", value=numpy_helper.from_array(np.asarray(values, dtype)))

    def resample(self, images: str, rows: FloatArray, columns: FloatArray) -> str:
        """Resample (n, 3, height, width) images with a `resampling_matrix` for each axis."""
        wide = self.op("MatMul", images, self.constant(columns.T))
        return self.op("MatMul", self.constant(rows), wide)

    def model(self, inputs: Mapping[str, Shape], outputs: Mapping[str, Shape]) -> onnx.ModelProto:
        """Finish the graph. Its bytes do not depend on the version of `onnx`."""
        graph = helper.make_graph(
            self.nodes,
            "facewright",
            [float_tensor(*entry) for entry in inputs.items()],
            [float_tensor(*entry) for entry in outputs.items()],
            self._weights,
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def resampling_matrix(source: int, target: int, scale: float, shift: float) -> FloatArray:
    """Give the (target, source) weights that move pixel x to `scale * x + shift`.

    Interpolation is linear, widened when shrinking so that nothing aliases. Edges are replicated.
    """
    places = np.clip((np.arange(target) - shift) / scale, 0, source - 1)
    distances = np.abs(places[:, None] - np.arange(source)) * min(scale, 1)
    weights = np.maximum(1 - distances, 0)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)

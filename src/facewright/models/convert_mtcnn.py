"""Converts MTCNN's three networks from the Keras weights in the `mtcnn` package to ONNX.

Each takes `pixels`, (n, height, width, 3) RGB from 0 to 255. Its outputs are `offsets` of the
box's four sides, for O-Net `points` (five x, then five y), and `scores` (not a face, a face).
"""

from collections.abc import Iterator
from pathlib import Path

import joblib
import numpy as np
import onnx

from facewright.arrays import FloatArray
from facewright.models.graph import Graph, Shape

# After each convolution: a max pool's size and padding, or none.
_POOLS: dict[str, list[tuple[int, str] | None]] = {
    "pnet": [(2, "VALID"), None, None],
    "rnet": [(3, "SAME_UPPER"), (3, "VALID"), None],
    "onet": [(3, "SAME_UPPER"), (3, "VALID"), (2, "SAME_UPPER"), None],
}


def _convolve(graph: Graph, x: str, filters: FloatArray, bias: FloatArray) -> str:
    return graph.op("Conv", x, graph.weight(filters.transpose(3, 2, 0, 1)), graph.weight(bias))


def _trunk(graph: Graph, weights: Iterator[FloatArray], name: str) -> str:
    x = graph.op("Transpose", "pixels", perm=[0, 3, 1, 2])
    x = graph.op("Mul", graph.op("Sub", x, graph.constant(127.5)), graph.constant(1 / 128))
    for pool in _POOLS[name]:
        x = _convolve(graph, x, next(weights), next(weights))
        x = graph.op("PRelu", x, graph.weight(next(weights).reshape(-1, 1, 1)))
        if pool:
            x = graph.op("MaxPool", x, kernel_shape=[pool[0]] * 2, strides=[2, 2], auto_pad=pool[1])
    return x


def proposal_network(file: Path) -> onnx.ModelProto:
    """Build P-Net, which scores every 12 px window, 2 px apart, of an image of any size."""
    graph, weights = Graph(), iter(joblib.load(file))
    x = _trunk(graph, weights, "pnet")
    graph.op("Identity", _convolve(graph, x, next(weights), next(weights)), output="offsets")
    graph.op("Softmax", _convolve(graph, x, next(weights), next(weights)), axis=1, output="scores")
    return graph.model(
        {"pixels": ["n", "height", "width", 3]},
        {"offsets": ["n", 4, "rows", "columns"], "scores": ["n", 2, "rows", "columns"]},
    )


def patch_network(file: Path, size: int) -> onnx.ModelProto:
    """Build R-Net or O-Net, which judge patches of `size` px."""
    graph, weights = Graph(), iter(joblib.load(file))

    def dense(x: str, output: str = "") -> str:
        matrix, bias = graph.weight(next(weights)), graph.weight(next(weights))
        return graph.op("Gemm", x, matrix, bias, output=output)

    # The dense layer was trained on features ordered by column, then row, then channel.
    x = graph.op("Transpose", _trunk(graph, weights, file.stem), perm=[0, 3, 2, 1])
    x = graph.op("PRelu", dense(graph.op("Flatten", x)), graph.weight(np.ravel(next(weights))))
    outputs: dict[str, Shape] = {dense(x, "offsets"): ["n", 4]}
    if file.stem == "onet":
        outputs[dense(x, "points")] = ["n", 10]
    outputs[graph.op("Softmax", dense(x), axis=1, output="scores")] = ["n", 2]
    return graph.model({"pixels": ["n", size, size, 3]}, outputs)

"""Converts dlib's face ResNet from its `.dat` file to ONNX."""

from pathlib import Path

import numpy as np
import onnx

from facewright.arrays import CROP_SIZE, FloatArray
from facewright.models.graph import Graph, resampling_matrix

CHIP_SIZE = 150
_MEAN_RGB = np.array([122.782, 117.001, 104.298]).reshape(3, 1, 1)
# Where dlib's own alignment puts its chip within our crop: the median over LFW photos that are in
# no benchmark pair.
_CROP_TO_CHIP_SCALE, _CROP_TO_CHIP_X, _CROP_TO_CHIP_Y = 1.545, -13.0, -35.8
# Channels and stride of each residual block.
_BLOCKS = (
    *[(32, 1)] * 3,
    *[(64, 2), (64, 1), (64, 1), (64, 1)],
    *[(128, 2), (128, 1), (128, 1)],
    *[(256, 2), (256, 1), (256, 1)],
    (256, 2),
)


class _Layers:
    """Reads the parameters of dlib's layers in the order that the network applies them."""

    def __init__(self, path: Path) -> None:
        self._data = path.read_bytes()
        self._at = 0

    def _integer(self) -> int:
        start = self._at + 1
        self._at = start + (self._data[self._at] & 0x0F)
        return int.from_bytes(self._data[start : self._at], "little")

    def next(self, kind: bytes) -> FloatArray:
        """Read the flat tensor that follows the next layer name `kind`."""
        name = bytes([1, len(kind)]) + kind
        self._at = self._data.index(name, self._at) + len(name)
        if kind == b"fc_2":  # its numbers of outputs and inputs come first
            self._integer(), self._integer()
        _version, *shape = (self._integer() for _ in range(5))
        values = np.frombuffer(self._data, "<f4", int(np.prod(shape)), self._at)
        self._at += values.nbytes
        return values


def _convolve(graph: Graph, layers: _Layers, x: str, channels: int, size: int, stride: int) -> str:
    """Add a convolution, with the affine layer that follows it folded in."""
    packed = layers.next(b"con_4").astype(np.float64)
    gain, offset = layers.next(b"affine_").reshape(2, channels)
    filters = packed[:-channels].reshape(channels, -1, size, size) * gain[:, None, None, None]
    bias = packed[-channels:] * gain + offset
    return graph.op(
        "Conv",
        x,
        graph.weight(filters),
        graph.weight(bias),
        strides=[stride] * 2,
        pads=[size // 2 if stride == 1 else 0] * 4,
    )


def _pad_end(graph: Graph, x: str, channels: int = 0, pixels: int = 0) -> str:
    if not channels and not pixels:
        return x
    return graph.op("Pad", x, graph.constant([0] * 5 + [channels, pixels, pixels], np.int64))


def _network(graph: Graph, layers: _Layers, x: str, size: int) -> onnx.ModelProto:
    """Add the ResNet after `x`, a normalised chip, and finish a model with `size` px input."""
    x = _convolve(graph, layers, x, 32, size=7, stride=2)
    x = graph.op("MaxPool", graph.op("Relu", x), kernel_shape=[3, 3], strides=[2, 2])
    width, side = 32, 35
    for channels, stride in _BLOCKS:
        branch = graph.op("Relu", _convolve(graph, layers, x, channels, 3, stride))
        branch = _convolve(graph, layers, branch, channels, 3, stride=1)
        if stride == 2:
            # dlib adds tensors of unequal shape as if the smaller ended in zeros.
            x = graph.op("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
            x = _pad_end(graph, x, channels=channels - width)
            branch = _pad_end(graph, branch, pixels=1 - side % 2)
            width, side = channels, side // 2
        x = graph.op("Relu", graph.op("Add", branch, x))
    x = graph.op("Flatten", graph.op("GlobalAveragePool", x))
    projection = layers.next(b"fc_2").reshape(width, -1)
    graph.op("Gemm", x, graph.weight(projection.T), transB=1, output="embeddings")
    return graph.model({"faces": ["n", 3, size, size]}, {"embeddings": ["n", projection.shape[1]]})


def dlib_recogniser(weights: Path, size: int = CROP_SIZE) -> onnx.ModelProto:
    """Build the recogniser for ArcFace crops, or with `size=CHIP_SIZE` for dlib's own chips."""
    graph = Graph()
    x = graph.op("Mul", "faces", graph.constant(127.5 / 256))
    x = graph.op("Add", x, graph.constant((127.5 - _MEAN_RGB) / 256))
    if size != CHIP_SIZE:
        x = graph.resample(
            x,
            rows=resampling_matrix(size, CHIP_SIZE, _CROP_TO_CHIP_SCALE, _CROP_TO_CHIP_Y),
            columns=resampling_matrix(size, CHIP_SIZE, _CROP_TO_CHIP_SCALE, _CROP_TO_CHIP_X),
        )
    return _network(graph, _Layers(weights), x, size)

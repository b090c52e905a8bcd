import numpy as np
import onnx
import pytest

from facewright.demo.orl import orl_photos
from facewright.models.graph import Graph, float_tensor


@pytest.fixture(scope="session")
def portraits():
    """One photo of each of the 40 ORL people."""
    return [photos[0] for photos in orl_photos().values()]


@pytest.fixture(scope="session")
def colour_crops():
    """Smooth random pictures whose channels differ."""
    coarse = np.random.default_rng(0).integers(0, 256, (3, 7, 7, 3), np.uint8)
    return coarse.repeat(16, axis=1).repeat(16, axis=2)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEWRIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def make_recogniser():
    """Write a small recogniser. Whatever the options, its weights are the same."""

    def make(path, shape=("n", 3, 112, 112), pixels=False, weights_as_inputs=False):
        rng, graph, x = np.random.default_rng(0), Graph(), "data"

        def weight(*shape, low=-0.3, high=0.3):
            return graph.weight(rng.uniform(low, high, shape))

        if shape[1] != 3:
            x = graph.op("Transpose", x, perm=[0, 3, 1, 2])
        if pixels:
            x = graph.op("Sub", graph.op("Identity", x), graph.weight(np.array([127.5])))
            x = graph.op("Mul", x, graph.weight(np.array([1 / 127.5])))
        x = graph.op("Conv", x, weight(8, 3, 3, 3), kernel_shape=[3, 3], pads=[1] * 4)
        statistics = weight(8), weight(8, low=0.5, high=2)
        x = graph.op("BatchNormalization", x, weight(8, low=1, high=2), weight(8), *statistics)
        x = graph.op("PRelu", x, weight(8, 1, 1))
        cell = [shape[2] // 7] * 2
        x = graph.op("Dropout", graph.op("AveragePool", x, kernel_shape=cell, strides=cell))
        x = graph.op("Reshape", x, graph.constant([1, -1] if shape[0] == 1 else [0, -1], np.int64))
        graph.op("Gemm", x, weight(16, 392), weight(16), transB=1, output="fc1")
        model = graph.model({"data": shape}, {"fc1": [shape[0], 16]})
        if weights_as_inputs:
            model.graph.input.extend(float_tensor(t.name, t.dims) for t in model.graph.initializer)
            model.ir_version, model.opset_import[0].version = 6, 11
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path

    return make


@pytest.fixture(scope="session")
def opencv_models(make_recogniser, tmp_path_factory):
    """Stand-ins with the interfaces of YuNet and SFace. This YuNet takes blue cells for faces."""
    folder = tmp_path_factory.mktemp("opencv")
    rng, graph, outputs = np.random.default_rng(1), Graph(), {}
    for stride in (8, 16, 32):
        cells = graph.op("AveragePool", "input", kernel_shape=[stride] * 2, strides=[stride] * 2)
        heads = {
            "cls": (np.array([[0.05, 0, -0.05]]), [-10 + stride / 32]),
            "obj": (np.zeros((1, 3)), [3]),
            "bbox": (rng.normal(0, 1e-4, (4, 3)), [0.5, 0.5, 0.7, 0.9]),
            "kps": (rng.normal(0, 1e-4, (10, 3)), rng.uniform(0, 1, 10)),
        }
        for kind, (matrix, bias) in heads.items():
            weights = graph.weight(matrix[..., None, None]), graph.weight(np.array(bias))
            x = graph.op("Conv", cells, *weights, kernel_shape=[1, 1])
            x = graph.op("Transpose", x, perm=[0, 2, 3, 1])
            x = graph.op("Reshape", x, graph.constant([1, -1, len(bias)], np.int64))
            name = graph.op(
                "Sigmoid" if len(bias) == 1 else "Identity", x, output=f"{kind}_{stride}"
            )
            outputs[name] = [1, (640 // stride) ** 2, len(bias)]
    yunet = onnx.shape_inference.infer_shapes(graph.model({"input": [1, 3, 640, 640]}, outputs))
    onnx.save(yunet, folder / "yunet.onnx")
    sface = make_recogniser(folder / "sface.onnx", (1, 3, 112, 112), True, weights_as_inputs=True)
    return folder / "yunet.onnx", sface

import numpy as np
import onnx
import pytest

from facewright.anonymize.scanners import load_scanner
from facewright.anonymize.search import find_faces
from facewright.models.pyramid import Pyramid


@pytest.fixture(scope="module")
def spot_detector(tmp_path_factory):
    """CenterFace's layout, taking any white 4x4 cell for a face 20 px wide and 28 px high."""
    values = {
        "sizes": np.log([7, 5]),
        "offsets": [0.25, 0],
        "points": [0.4, 0.3, 0.4, 0.7, 0.6, 0.5, 0.8, 0.35, 0.8, 0.65],
    }
    weights = {"heat": (np.full((1, 3, 4, 4), 1 / 48 / 255), [0])}
    weights |= {name: (np.zeros((len(of), 3, 4, 4)), of) for name, of in values.items()}
    nodes, stored = [], []
    for name, arrays in weights.items():
        inputs = [f"{name}_filters", f"{name}_bias"]
        stored += map(onnx.numpy_helper.from_array, map(np.float32, arrays), inputs)
        nodes.append(onnx.helper.make_node("Conv", ["image", *inputs], [name], strides=[4, 4]))
    image, *outputs = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [10, 3, 32, 32])
        for name in ("image", *weights)
    )
    graph = onnx.helper.make_graph(nodes, "spots", [image], outputs, stored)
    opsets = [onnx.helper.make_opsetid("", 9)]
    file = tmp_path_factory.mktemp("centerface") / "spots.onnx"
    onnx.save(onnx.helper.make_model(graph, ir_version=4, opset_imports=opsets), file)
    return load_scanner(file)


@pytest.mark.parametrize("left", [0, 1148, 1152, 1200, 1276, 1280, 1496])
def test_a_face_is_found_once_and_in_place_on_either_side_of_a_tiles_edge(spot_detector, left):
    image = np.zeros((90, 1500, 3), np.uint8)
    image[40:44, left : left + 4] = 255
    ((face, sure),) = find_faces(spot_detector, Pyramid(image))
    assert sure
    assert face.box_xyxy == pytest.approx([left - 8, 29, left + 12, 57], abs=1e-3)
    assert face.landmarks[0] == pytest.approx([left - 8 + 0.3 * 20, 29 + 0.4 * 28], abs=1e-3)

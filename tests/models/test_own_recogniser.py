import numpy as np
import onnx
import pytest

from facewright.errors import UserError
from facewright.models.embed import Recogniser
from facewright.models.graph import Graph
from facewright.models.packs import find_pack

pytestmark = pytest.mark.usefixtures("own_cache")


def embed(path, crops):
    return Recogniser(find_pack(str(path)).recogniser).embed(crops)


@pytest.fixture
def expected(make_recogniser, colour_crops, tmp_path):
    return Recogniser(make_recogniser(tmp_path / "plain.onnx")).embed(colour_crops)


def test_a_conventional_model_is_used_as_is(make_recogniser, tmp_path, offline_pack):
    pack = find_pack(str(make_recogniser(tmp_path / "model.onnx")))
    assert pack.recogniser == tmp_path / "model.onnx"
    assert pack.detector_fingerprint == offline_pack.detector_fingerprint


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"shape": (1, 3, 112, 112)}, 1e-5),
        ({"pixels": True}, 1e-5),
        ({"shape": (1, 3, 112, 112), "pixels": True, "weights_as_inputs": True}, 1e-5),
        ({"shape": ("n", 112, 112, 3), "pixels": True}, 1e-5),
        ({"shape": ("n", 3, 140, 140)}, 0.05),
    ],
)
def test_any_export_of_one_network_gives_its_vectors(
    options, tolerance, make_recogniser, colour_crops, expected, tmp_path
):
    path = make_recogniser(tmp_path / "model.onnx", **options)
    assert np.abs(embed(path, colour_crops) - expected).max() < tolerance
    converted = find_pack(str(path)).recogniser
    assert find_pack(str(converted)).recogniser == converted != path


def test_weights_beside_the_graph_count_in_the_fingerprint(colour_crops, expected, tmp_path):
    path, weights = tmp_path / "model.onnx", tmp_path / "model.onnx.data"
    onnx.save(
        onnx.load(tmp_path / "plain.onnx"), path, save_as_external_data=True, location=weights.name
    )
    assert np.array_equal(embed(path, colour_crops), expected)
    before = find_pack(str(path)).recogniser_fingerprint
    weights.write_bytes(bytes(4) + weights.read_bytes()[4:])
    assert find_pack(str(path)).recogniser_fingerprint != before
    weights.unlink()
    with pytest.raises(UserError, match=r"model\.onnx\.data, which is missing"):
        find_pack(str(path))


def one_operator(kind, shape, output_shape):
    graph = Graph()
    graph.op(kind, "x", output="y")
    return graph.model({"x": shape}, {"y": output_shape}).SerializeToString()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "0 inputs"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX file"),
        (one_operator("Relu", ["n", 10], ["n", 10]), r"input has shape \(n, 10\)"),
        (one_operator("Relu", ["n", 3, 112, 112], ["n", 3, 112, 112]), "output has shape"),
        (one_operator("Novel", ["n", 3, 112, 112], ["n", 8]), "Novel"),
    ],
    ids=["empty", "text", "table", "filter", "operator"],
)
def test_a_file_that_is_no_recogniser_is_refused(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(UserError, match=rf"model\.onnx: is not a face recogniser.*{cause}"):
        find_pack(str(tmp_path / "model.onnx"))


def test_a_detector_is_refused(opencv_models):
    with pytest.raises(UserError, match="12 outputs"):
        find_pack(str(opencv_models[0]))


def test_a_mistyped_pack_lists_the_choices():
    with pytest.raises(UserError, match=r"ofline: no such model pack.*offline, opencv"):
        find_pack("ofline")

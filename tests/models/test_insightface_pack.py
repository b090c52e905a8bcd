"""InsightFace folders of generated models, with the `insightface` package as the reference."""

import os
import subprocess
import sys

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest

from facewright.errors import UserError
from facewright.models.align import align, crop_scale
from facewright.models.detect import load_detector
from facewright.models.embed import Recogniser
from facewright.models.graph import Graph
from facewright.models.packs import find_pack

pytestmark = [
    pytest.mark.usefixtures("own_cache"),
    pytest.mark.filterwarnings("ignore::FutureWarning:insightface"),
]


def write_scrfd(path, levels=3, batched=False, size_hw=None, heads=("score", "box", "kps")):
    """A network with SCRFD's interface, which takes red cells for faces."""
    strides, anchors = (8, 16, 32, 64, 128)[:levels], 2 if levels == 3 else 1
    rng, graph, outputs = np.random.default_rng(levels), Graph(), {}
    points = [-1, -1, 1, -1, 0, 0, -0.8, 1.1, 0.8, 1.1]
    for head in heads:
        for stride in strides:
            bias = {"score": [-4 + stride / 128], "box": [2, 2.5, 2, 3], "kps": points}[head]
            matrix = rng.normal(0, 0.1, (anchors * len(bias), 3))
            matrix += [3, -1, -3] if head == "score" else 0
            x = graph.op("AveragePool", "input.1", kernel_shape=[stride] * 2, strides=[stride] * 2)
            weights = graph.weight(matrix[..., None, None]), graph.weight(np.tile(bias, anchors))
            x = graph.op("Transpose", graph.op("Conv", x, *weights), perm=[0, 2, 3, 1])
            x = graph.op("Reshape", x, graph.constant([1] * batched + [-1, len(bias)], np.int64))
            x = graph.op("Sigmoid" if head == "score" else "Identity", x)
            # The published files declare the rows of a 640x640 input, whatever they accept.
            rows = np.prod(np.array(size_hw or (640, 640)) // stride).item() * anchors
            outputs[x] = [1] * batched + [rows, len(bias)]
    onnx.save(graph.model({"input.1": [1, 3, *(size_hw or "??")]}, outputs), path)


def write_other(path, side, values):
    graph = Graph()
    x = graph.op("Flatten", graph.op("GlobalAveragePool", "data"))
    graph.op("MatMul", x, graph.weight(np.ones((3, values))), output="fc1")
    onnx.save(graph.model({"data": ["None", 3, side, side]}, {"fc1": [1, values]}), path)


@pytest.fixture
def folder(tmp_path, make_recogniser):
    """Laid out as buffalo_l is."""
    folder = tmp_path / "buffalo_l"
    folder.mkdir()
    write_other(folder / "1k3d68.onnx", 192, 3309)
    write_other(folder / "2d106det.onnx", 192, 212)
    write_scrfd(folder / "det_10g.onnx")
    write_other(folder / "genderage.onnx", 96, 3)
    model = onnx.load(make_recogniser(folder / "w600k_r50.onnx"))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, folder / "w600k_r50.onnx")
    return folder


def reference(folder):
    """Given a folder that exists, the package downloads nothing."""
    app = pytest.importorskip("insightface.app")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    analysis = app.FaceAnalysis(
        str(folder),
        allowed_modules=["detection", "recognition"],
        providers=["CPUExecutionProvider"],
        sess_options=options,
    )
    analysis.prepare(ctx_id=0)
    return analysis


def photo(height, width):
    """Smooth colours, with red patches of several sizes."""
    rng = np.random.default_rng(height)
    image = cv2.resize(rng.integers(60, 200, (12, 12, 3), np.uint8), (width, height))
    for share, across, down in [(0.02, 0.1, 0.8), (0.05, 0.8, 0.15), (0.2, 0.4, 0.4)]:
        centre = round(across * width), round(down * height)
        cv2.circle(image, centre, round(share * max(height, width)), (250, 20, 10), -1)
    return cv2.add(cv2.GaussianBlur(image, (0, 0), 2), rng.integers(0, 6, image.shape, np.uint8))


def in_order_of(boxes, faces):
    assert len(faces) == len(boxes) > 2
    ours = np.array([face.box_xyxy for face in faces])
    return [faces[np.abs(ours - box[:4]).sum(axis=1).argmin()] for box in boxes]


@pytest.mark.parametrize("levels", [3, 5])
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("size_hw", [None, (384, 512)])
def test_boxes_and_landmarks_match_insightface(folder, levels, batched, size_hw):
    write_scrfd(folder / "det_10g.onnx", levels, batched, size_hw)
    detector, theirs = load_detector(find_pack(str(folder))), reference(folder).det_model
    for image in (photo(250, 250), photo(333, 901), photo(1001, 467)):
        boxes, landmarks = theirs.detect(image[..., ::-1])
        faces = in_order_of(boxes, detector.all_faces(image))
        ours = np.array([[*face.box_xyxy, face.score] for face in faces])
        np.testing.assert_allclose(ours, boxes, atol=1e-3)
        np.testing.assert_allclose([face.landmarks for face in faces], landmarks, atol=1e-3)
        largest = theirs.detect(image[..., ::-1], max_num=1, metric="max")[0][0, :4]
        np.testing.assert_allclose(detector.main_face(image).box_xyxy, largest, atol=1e-3)


@pytest.mark.parametrize("from_mxnet", [False, True])
def test_crops_and_embeddings_match_insightface(folder, make_recogniser, from_mxnet):
    if from_mxnet:
        model = onnx.load(make_recogniser(folder / "w600k_r50.onnx", pixels=True))
        for index, node in enumerate(model.graph.node):  # the package goes by these names
            node.name = f"{node.op_type}_{index}"
        onnx.save(model, folder / "w600k_r50.onnx")
    pack, image = find_pack(str(folder)), photo(500, 700)
    theirs = reference(folder).get(image[..., ::-1])
    from insightface.utils.face_align import norm_crop

    faces = in_order_of([face.bbox for face in theirs], load_detector(pack).all_faces(image))
    crops = np.stack([align(image, face.landmarks) for face in faces])
    embeddings = Recogniser(pack.recogniser).embed(crops)
    shrunk = [crop_scale(face.landmarks) < 0.7 for face in faces]
    assert set(shrunk) == {False, True}
    for crop, embedding, other, averaged in zip(crops, embeddings, theirs, shrunk, strict=True):
        difference = np.abs(crop.astype(int) - norm_crop(image, other.kps))
        if averaged:  # InsightFace shrinks a large face by skipping pixels
            assert difference.mean() < 2
            assert embedding @ other.normed_embedding > 0.999
        else:
            assert difference.max() <= 1
            np.testing.assert_allclose(embedding, other.normed_embedding, atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 1), (200, 200)])
def test_a_photo_with_no_face_gives_none(folder, shape):
    assert load_detector(find_pack(str(folder))).main_face(np.zeros((*shape, 3), np.uint8)) is None


def test_models_are_told_apart_by_their_interfaces_and_not_their_names(folder):
    find_pack(str(folder))
    inner = folder / "antelopev2"
    inner.mkdir()
    for index, file in enumerate(sorted(folder.glob("*.onnx"), reverse=True)):
        file.rename(inner / f"{index}.onnx")
    (inner / "._0.onnx").write_bytes(b"a resource fork")
    graph = Graph()
    graph.op("Identity", "target", output="y")
    inputs = {"target": [1, 3, 128, 128], "source": [1, 512]}
    onnx.save(graph.model(inputs, {"y": [1, 3, 128, 128]}), inner / "inswapper_128.onnx")
    pack = find_pack(str(folder))
    assert (pack.detector, pack.recogniser) == ((inner / "2.onnx",), inner / "0.onnx")
    assert ["non-commercial" in licence for licence in pack.licences] == [True, True]


def test_a_known_folder_is_found_again_without_heavy_imports(folder):
    find_pack(str(folder))
    script = (
        "import sys; from facewright.models.packs import find_pack; find_pack(sys.argv[1]);"
        "sys.exit(bool({'onnx', 'onnxruntime', 'cv2'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script, folder], check=True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("det_10g.onnx", os.remove, "holds no SCRFD detector"),
        ("w600k_r50.onnx", os.remove, "holds no recogniser"),
        ("w600k_r50.onnx", lambda file: os.truncate(file, 999), "w600k_r50.onnx: .* cut short"),
        ("det_2.5g.onnx", write_scrfd, "more than one SCRFD detector: det_10g.onnx, det_2.5g"),
        ("glintr100.onnx", lambda file: write_other(file, 112, 512), "more than one recogniser"),
        ("det_10g.onnx", lambda file: write_scrfd(file, heads=("score", "box")), "no landmarks"),
        (
            "det_10g.onnx",
            lambda file: write_scrfd(file, heads=("box", "score", "kps")),
            "det_10g.onnx: cannot be run as an SCRFD detector",
        ),
        ("moved.onnx", lambda file: file.symlink_to("gone"), "moved.onnx: cannot be read"),
        ("manifest.json", lambda file: file.write_text('{"manifest_version": 2}'), "preprocessing"),
    ],
)
def test_a_folder_that_is_no_usable_pack_is_refused(folder, name, change, message):
    find_pack(str(folder))
    change(folder / name)
    with pytest.raises(UserError, match=message):
        find_pack(str(folder))

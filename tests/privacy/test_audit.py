"""Whole audits of real faces, with planted leaks."""

import io
import json
from dataclasses import replace

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image

from facewright.data.crops import encode_crop
from facewright.deid.mask import blank_faces
from facewright.errors import UserError
from facewright.ingest.embeddings import embed_faces
from facewright.privacy.attacker import attack_set, attack_settings
from facewright.privacy.audit import Case, audit_release
from facewright.privacy.config import AuditConfig
from facewright.privacy.inspection import Paired, count_tagged
from facewright.privacy.judges import Judge, share_weights
from facewright.privacy.linkage import link
from facewright.privacy.tables import audit_tables
from facewright.reports.plots import stage_plots
from facewright.training.config import TrainConfig
from facewright.training.recogniser import train_recogniser
from facewright.workspace.findings import Findings

QUICK = AuditConfig(detected_faces=6)


@pytest.fixture
def case_of(few, pair, offline_pack):
    def make(change, filled=None):
        faces, embeddings = few
        paired = pair(faces, change(faces.crops(np.arange(len(faces)))), filled)
        return Case(paired, embeddings, np.arange(len(faces)) < 18, offline_pack)

    return make


@pytest.fixture(scope="module")
def pixels(tmp_path_factory):
    """A recogniser that compares thumbnails, and so sees hair and background."""
    helper, file = onnx.helper, tmp_path_factory.mktemp("judge") / "pixels.onnx"
    nodes = [
        helper.make_node("AveragePool", ["in"], ["small"], kernel_shape=[14, 14], strides=[14, 14]),
        helper.make_node("Flatten", ["small"], ["out"]),
    ]
    ends = {"in": ["n", 3, 112, 112], "out": ["n", 192]}
    ends = [[helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ends[x])] for x in ends]
    opset = [helper.make_opsetid("", 17)]
    graph = helper.make_graph(nodes, "pixels", *ends)
    onnx.save(helper.make_model(graph, opset_imports=opset, ir_version=9), file)
    return Judge("scratch", "independent", file, "thumbnails", trained_here=True)


def test_an_unchanged_candidate_fails_beside_its_baselines(case_of, pixels):
    audit = audit_release(replace(case_of(np.copy), is_rotation=True), [pixels], QUICK, workers=1)
    found = json.loads(json.dumps(audit.metrics() | audit.to_json(), allow_nan=False))
    assert (found["verdict"], found["exposed_faces"], found["passed"]) == ("failed", 36, 0)
    assert (
        found["guide/released/reidentification"] == found["guide/original/reidentification"] > 0.9
    )
    assert found["guide/released/own_photo"] == found["scratch/released/own_photo"] == 1
    assert found["looks/released/pack_detection"] == found["looks/released/hog_detection"] == 1
    assert found["looks/released/landmark_shift"] == 0
    for baseline in ("blanked", "blur", "pixelate"):
        assert found[f"guide/{baseline}/reidentification"] < 0.3
        assert found[f"guide/{baseline}/frechet"] > 0.5 > 1e-3 > found["guide/released/frechet"]
    assert {name: x["people"] for name, x in found["hearings"].items()} == {
        "guide": 12,
        "guide_unseen": 6,
        "scratch": 6,
    }
    tables = list(audit_tables(found))
    assert "thumbnails" in tables[2].note
    assert all(len(table.rows) > 3 for table in tables)
    assert {"t-SNE", "Known pairs"} < stage_plots(Findings(audit.metrics(), audit.to_json())).keys()


def half_blanked(crops):
    return crops // 2 + blank_faces(crops) // 2


def test_a_barely_changed_candidate_fails(case_of):
    audit = audit_release(case_of(half_blanked), [], QUICK, workers=1)
    name = "guide/released/reidentification"
    assert audit.metrics()[name] > audit.ruling.limits[name]
    assert audit.ruling.verdict == "failed"


def test_one_unchanged_face_outside_the_sample_is_found_among_undetected_ones(case_of):
    def all_but_one_black(crops):
        crops[np.arange(len(crops)) != 35] = 0
        return crops

    config = QUICK.model_copy(update={"compared_faces": 12})
    case = case_of(all_but_one_black, ["declined"] * 12 + [None] * 24)
    audit = audit_release(case, [], config, workers=1)
    assert audit.metrics()["looks/released/filled"] == pytest.approx(1 / 3)
    assert "looks/released/filled" not in audit.to_json()["intervals"]
    assert audit.metrics()["guide/released/own_photo"] == 0
    assert audit.metrics()["exposed_faces"] == 1
    for figure in ("filled", "pack_detection", "hog_detection"):
        assert any(f"`{figure}`" in fault for fault in audit.ruling.faults)


@pytest.mark.parametrize(("filled", "own_photo"), [(30, 1), (36, 0)])
def test_filled_crops_do_not_thin_a_leak_out(case_of, filled, own_photo):
    def fill(crops):
        crops[:filled] = 128
        return crops

    case = case_of(fill, ["declined"] * filled + [None] * (36 - filled))
    config = AuditConfig(detected_faces=1).model_copy(update={"compared_faces": 6})
    audit = audit_release(case, [], config, workers=1)
    assert audit.metrics()["guide/released/own_photo"] == pytest.approx(own_photo, abs=0.2)
    assert audit.ruling.verdict == "failed"


def test_moved_features_are_measured_in_eye_distances(case_of):
    case = case_of(lambda crops: np.roll(crops, 10, axis=2))
    audit = audit_release(case, [], QUICK.model_copy(update={"compared_faces": 6}), workers=1)
    assert audit.metrics()["looks/released/landmark_shift"] == pytest.approx(10 / 35, abs=0.04)
    assert any("landmark_shift" in fault for fault in audit.ruling.faults)


def test_a_crop_that_names_its_source_is_counted(few, pair):
    faces = few[0].select(np.arange(4))
    crop, crops = faces.crops(np.arange(1))[0], []
    exif = Image.Exif()
    exif[315] = "Alice"
    for tag in ({"exif": exif}, {"comment": "Alice"}, {"xmp": b"<x>Alice</x>"}):
        Image.fromarray(crop).save(file := io.BytesIO(), "JPEG", **tag)
        crops.append(file.getvalue())
    assert count_tagged(pair(faces, [*crops, encode_crop(crop)]).released) == 3


def altered(model, out, change):
    model = onnx.load(model)
    for tensor in (x for x in model.graph.initializer if len(x.dims) > 1):
        tensor.raw_data = np.float32(change(np.frombuffer(tensor.raw_data, np.float32))).tobytes()
    onnx.save(model, out)
    return out


def test_a_descendant_of_the_guide_is_no_independent_judge(case_of, offline_pack, tmp_path):
    rng, guide = np.random.default_rng(0), offline_pack.recogniser
    tuned = altered(guide, tmp_path / "a.onnx", lambda x: x + rng.normal(0, x.std() / 2, len(x)))
    with pytest.raises(UserError, match=r"audit\.recognisers\.mine: .* shares weights"):
        audit_release(case_of(np.copy), [Judge("mine", "independent", tuned, "a.onnx")], QUICK)
    assert not share_weights(altered(guide, tmp_path / "b.onnx", rng.permutation), guide)


@pytest.mark.parametrize(("kind", "zero"), [(np.int8, 0), (np.uint8, 128)])
def test_a_quantised_guide_shares_its_weights(offline_pack, tmp_path, kind, zero):
    model = onnx.load(offline_pack.recogniser)
    for tensor in (x for x in model.graph.initializer if len(x.dims) > 1):
        values = onnx.numpy_helper.to_array(tensor)
        levels = kind(np.rint(127 * values / np.abs(values).max()) + zero)
        tensor.CopyFrom(onnx.numpy_helper.from_array(levels, tensor.name))
    onnx.save(model, tmp_path / "int8.onnx")
    assert share_weights(tmp_path / "int8.onnx", offline_pack.recogniser)


def test_the_attacker_trains_on_three_versions_of_each_face_under_its_real_identity(
    case_of, tmp_path
):
    faces = case_of(np.zeros_like).faces
    stored = attack_set(faces, tmp_path / "set")
    assert sorted(stored.identities) == sorted(np.tile(faces.identities, 3))
    crops = stored.crops(np.flatnonzero(stored.identities == faces.identities[0]))
    middles = crops[:, 60:80, 45:65].reshape(9, -1)
    assert sorted(middles[middles.std(axis=1) < 1].mean(axis=1).round()) == [0] * 3 + [128] * 3


@pytest.mark.slow
def test_the_attacker_sees_through_a_blur_that_fools_the_guide(
    orl_faces, pair, offline_pack, tmp_path
):
    crops = orl_faces.crops(np.arange(len(orl_faces)))
    faces = pair(orl_faces, [cv2.GaussianBlur(crop, (0, 0), 5) for crop in crops])
    unseen, guide = (
        np.isin(faces.identities, np.unique(faces.identities)[:12]),
        offline_pack.recogniser,
    )
    training = attack_set(faces.select(~unseen), tmp_path / "set")
    train_recogniser(training, guide, tmp_path / "a.onnx", attack_settings(TrainConfig(steps=30)))

    def traced(model):
        tried = faces.select(unseen)
        vectors = (embed_faces(x, model, workers=1) for x in (tried.released, tried.originals))
        return link(*vectors, tried.identities, 1e-3).first.mean()

    assert traced(tmp_path / "a.onnx") > traced(guide) + 0.15


def test_a_candidate_of_other_faces_is_refused(few):
    with pytest.raises(UserError, match="other faces"):
        Paired.of(few[0], few[0].select(np.arange(4)))

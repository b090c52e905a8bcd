import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from threading import Barrier

import cv2
import dlib
import numpy as np
import pytest

from facewright.errors import UserError
from facewright.models import cache, convert_dlib
from facewright.models.embed import Recogniser
from facewright.models.packs import find_pack
from facewright.models.runtime import open_session

WEIGHTS = metadata.distribution("face-recognition-models").locate_file(
    "face_recognition_models/models/dlib_face_recognition_resnet_model_v1.dat"
)


@pytest.fixture(scope="module")
def tinted(orl_faces):
    return (orl_faces.crops(np.arange(0, 398, 80)) * [1, 0.8, 0.6]).astype(np.uint8)


@pytest.fixture(scope="module")
def describe():
    model = dlib.face_recognition_model_v1(str(WEIGHTS))
    return lambda chips: np.array([model.compute_face_descriptor(chip) for chip in chips])


def test_converted_network_matches_dlib_on_the_same_chips(tinted, describe):
    chips = np.array([cv2.resize(crop, (150, 150)) for crop in tinted])
    model = convert_dlib.dlib_recogniser(WEIGHTS, size=150)
    faces = (chips.transpose(0, 3, 1, 2).astype(np.float32) - 127.5) / 127.5
    (actual,) = open_session(model.SerializeToString()).run(None, {"faces": faces})
    assert actual.dtype == np.float32
    assert np.abs(actual - describe(chips)).max() < 1e-4


def test_pack_warps_a_crop_to_a_chip_as_opencv_does(tinted, describe, offline_pack):
    matrix = np.array([[1.545, 0, -13.0], [0, 1.545, -35.8]])
    chips = [cv2.warpAffine(c, matrix, (150, 150), borderMode=cv2.BORDER_REPLICATE) for c in tinted]
    expected = describe(chips)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert np.abs(Recogniser(offline_pack.recogniser).embed(tinted) - expected).max() < 3e-3


def test_a_vector_does_not_depend_on_its_batch(tinted, offline_pack):
    recogniser = Recogniser(offline_pack.recogniser)
    assert np.array_equal(recogniser.embed(tinted)[3:4], recogniser.embed(tinted[3:4]))
    assert recogniser.embed(tinted[:0]).shape == (0, 128)


def test_conversion_gives_the_same_fingerprints_anywhere(offline_pack, own_cache):
    fresh = pickle.loads(pickle.dumps(find_pack("offline")))
    assert fresh.recogniser.is_relative_to(own_cache)
    assert fresh.recogniser_fingerprint == offline_pack.recogniser_fingerprint
    assert fresh.detector_fingerprint == offline_pack.detector_fingerprint


def test_a_warm_cache_needs_no_heavy_import(offline_pack):
    script = (
        "import sys; from facewright.models.packs import find_pack; find_pack('offline');"
        "print({'onnx', 'onnxruntime', 'cv2', 'torch', 'huggingface_hub'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_racing_first_uses_share_one_complete_entry(own_cache):
    all_building = Barrier(3)

    def build(folder):
        (folder / "model").write_text("weights")
        all_building.wait(30)

    with ThreadPoolExecutor(3) as pool:
        folders = set(pool.map(lambda _: cache.cached("race", "1", build), range(3)))
    assert folders == set((own_cache / "models").iterdir())
    assert [(folder / "model").read_text() for folder in folders] == ["weights"]


def test_a_changed_converter_or_source_is_converted_again(own_cache, monkeypatch):
    built = []
    for source in ("1", "1", "2"):
        cache.cached("model", source, built.append)
    assert len(built) == 2
    real = cache.sha256
    monkeypatch.setattr(cache, "sha256", lambda f: "new" if f.stem == "convert_dlib" else real(f))
    cache.cached("model", "1", built.append)
    assert len(built) == 3


def test_cache_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("FACEWRIGHT_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache.cache_root() == tmp_path / "facewright"


def test_an_unusable_cache_names_the_way_out(own_cache):
    own_cache.write_text("a file")
    with pytest.raises(UserError, match="FACEWRIGHT_CACHE"):
        find_pack("offline")

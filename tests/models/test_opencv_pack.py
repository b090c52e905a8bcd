"""The opencv pack, against a hub on loopback that serves generated models."""

import hashlib
import os
import pickle
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from facewright.files import sha256
from facewright.models.detect import load_detector
from facewright.models.embed import Recogniser
from facewright.models.packs import SFACE, YUNET

# huggingface_hub reads its settings when imported, so each lookup gets a process.
SCRIPT = """
import pickle, sys
from dataclasses import replace
from facewright.errors import UserError
from facewright.models import hub, packs
name, patience, *hashes = sys.argv[1:]
hub._SECONDS_TO_ANSWER = float(patience)
if hashes:
    packs.YUNET = replace(packs.YUNET, sha256=hashes[0])
    packs.SFACE = replace(packs.SFACE, sha256=hashes[1])
try:
    result = packs.find_pack(name or None)
except UserError as error:
    result = str(error)
sys.stdout.buffer.write(pickle.dumps(result))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path, b"")
        self.send_response(200 if body else 403)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_GET = do_HEAD  # noqa: N815

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def hub(opencv_models):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests = []
        server.files = {
            f"/{file.repository}/resolve/{revision}/{file.name}": path.read_bytes()
            for file, path in zip((YUNET, SFACE), opencv_models, strict=True)
            for revision in ("main", "c" * 40)
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def look_up(name, port, home, hashes=(), patience=30, own_cache=True):
    env = {
        key: value for key, value in os.environ.items() if not key.startswith(("HF_", "HUGGING"))
    }
    env |= {
        "HF_ENDPOINT": f"http://127.0.0.1:{port}",
        "HF_HOME": str(home),
        "HF_HUB_ETAG_TIMEOUT": "1000000",
        "no_proxy": "*",
    }
    if own_cache:
        env["FACEWRIGHT_CACHE"] = str(home / "converted")
    command = [sys.executable, "-c", SCRIPT, name, str(patience), *hashes]
    done = subprocess.run(command, env=env, capture_output=True, check=True, timeout=90)
    return pickle.loads(done.stdout), done.stderr.decode()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("hub_home")


@pytest.fixture(scope="module")
def pack(hub, home, opencv_models):
    return look_up("", hub.server_port, home, map(sha256, opencv_models))[0]


def test_the_default_is_opencv_and_its_cache_needs_no_network(pack, hub, home, opencv_models):
    assert pack.name == "opencv"
    hub.requests.clear()
    assert look_up("opencv", hub.server_port, home, map(sha256, opencv_models))[0] == pack
    assert hub.requests == []


def test_other_weights_than_the_published_are_refused(pack, hub, home, opencv_models):
    message, _ = look_up("", hub.server_port, home, [sha256(opencv_models[0]), SFACE.sha256])
    assert f"not the published {SFACE.sha256}" in message


def test_a_named_pack_is_never_swapped(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "files", {})
    message, _ = look_up("opencv", hub.server_port, tmp_path)
    assert "HTTP 403" in message


@pytest.mark.parametrize("listens", [False, True], ids=["refused", "silent"])
def test_an_unreachable_hub_gives_offline_and_one_line(listens, offline_pack, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) if listens else socket.socket() as server:
        if not listens:
            server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        pack, said = look_up("", port, tmp_path, patience=0.5, own_cache=False)
    assert pack == offline_pack
    assert said.startswith("Using the offline models")
    assert said.count("\n") == 1


def test_embeddings_match_opencv(pack, opencv_models, colour_crops):
    reference = cv2.FaceRecognizerSF.create(str(opencv_models[1]), "")
    expected = np.vstack(
        [reference.feature(crop[..., ::-1].copy()).copy() for crop in colour_crops]
    )
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert np.abs(Recogniser(pack.recogniser).embed(colour_crops) - expected).max() < 1e-4


def blue_squares(size_wh, squares):
    image = np.full((*size_wh[::-1], 3), (200, 60, 0), np.uint8)
    for index, (left, top, side) in enumerate(squares):
        image[top : top + side, left : left + side] = (index, 40, 255)
    return image


def test_detections_match_opencv(pack):
    image = blue_squares((300, 210), [(16, 24, 8), (208, 16, 8), (40, 168, 8), (280, 200, 8)])
    reference = cv2.FaceDetectorYN.create(str(pack.detector[0]), "", (300, 210), 0.7, 0.3)
    expected = reference.detect(image[..., ::-1].copy())[1]
    faces = sorted(load_detector(pack).all_faces(image), key=lambda face: -face.score)
    actual = np.array([[*face.box_xyxy, *face.landmarks.ravel(), face.score] for face in faces])
    actual[:, 2:4] -= actual[:, :2]
    assert len(faces) == 4
    assert np.allclose(actual, expected, atol=1e-2)


def test_a_large_photo_gives_each_face_once_in_its_place(pack):
    small = [(0, 0, 8), (832, 400, 8), (904, 904, 8), (952, 40, 8), (2392, 1192, 8)]
    image, detector = blue_squares((2400, 1200), [(1440, 480, 240), *small]), load_detector(pack)
    faces = detector.all_faces(image)
    centres = np.array([face.box_xyxy.reshape(2, 2).mean(axis=0) for face in faces])
    assert len(faces) == 6
    assert np.allclose(centres[0], (1560, 600), atol=20)
    assert np.allclose(sorted(centres[1:].tolist()), np.array(small)[:, :2] + 4, atol=1)
    assert np.array_equal(detector.main_face(image).box_xyxy, faces[0].box_xyxy)

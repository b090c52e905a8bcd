import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest

from facewright.errors import UserError
from facewright.ingest.embeddings import load_embeddings
from facewright.ingest.folder import embed_source


def test_one_shot_vectors_equal_the_stages(
    orl_source, orl_faces, orl_embeddings, offline_pack, tmp_path
):
    embed_source(orl_source / "person_07", tmp_path, offline_pack)
    paths = orl_faces.column("path").to_pylist()
    names = pq.read_table(tmp_path / "faces.parquet")["path"].to_pylist()
    vectors, fingerprint = load_embeddings(tmp_path)
    assert len(names) == 10
    assert np.array_equal(vectors, orl_embeddings[[paths.index(f"person_07/{n}") for n in names]])
    assert fingerprint == offline_pack.recogniser_fingerprint


def test_every_input_is_a_face_or_is_dropped(messy_source, offline_pack, tmp_path):
    out = tmp_path / "out"
    result = embed_source(messy_source, out, offline_pack)
    assert json.loads(json.dumps(result.to_json())) == {
        "photos": 9,
        "faces": 3,
        "dropped": {"corrupt": 1, "no_face": 1, "not_an_image": 2, "too_large": 1, "unreadable": 1},
        "dim": 128,
        "models": "offline",
        "out": str(out),
    }
    faces, vectors = pq.read_table(out / "faces.parquet"), np.load(out / "embeddings.npy")
    assert faces["label"].to_pylist() == ["Zoë Secret", "Zoë Secret", ""]
    assert np.array_equal(vectors[0], vectors[2])  # good.PNG and its loose copy
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert pq.read_table(out / "dropped.parquet").num_rows == 6


@pytest.fixture
def broken_pack(offline_pack, tmp_path_factory):
    path = tmp_path_factory.mktemp("broken") / "model.onnx"
    path.write_text("not a model")
    return replace(offline_pack, recogniser=path)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (".", "already exists"),
        ("mine", "already exists"),
        ("mine/out", "cannot be written"),
    ],
)
def test_an_unusable_out_is_refused_before_any_work(
    out, message, orl_source, broken_pack, tmp_path
):
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(UserError, match=message):
        embed_source(orl_source, tmp_path / out, broken_pack)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_the_current_folder_is_not_replaced(orl_source, offline_pack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="current folder"):
        embed_source(orl_source, tmp_path, offline_pack)


def test_a_failure_leaves_nothing(orl_source, broken_pack, tmp_path):
    with pytest.raises(UserError, match="cannot be run as a recogniser"):
        embed_source(orl_source, tmp_path / "out", broken_pack, workers=1)
    assert list(tmp_path.iterdir()) == []

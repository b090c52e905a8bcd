import cv2
import numpy as np
import pytest

from facewright.data.faceset import write_faceset
from facewright.deid.batches import bare_batch
from facewright.deid.config import DeidConfig
from facewright.deid.iirc.training import train_iirc


@pytest.fixture(scope="session")
def few(orl_faces, orl_embeddings):
    """Four photos each of twelve ORL people, and their embeddings."""
    people = np.unique(orl_faces.identities)[:12]
    rows = np.concatenate([np.flatnonzero(orl_faces.identities == each)[:4] for each in people])
    return orl_faces.select(rows), np.asarray(orl_embeddings[rows])


@pytest.fixture(scope="session")
def quick():
    return DeidConfig(steps=3, iirc={"width": 4}, batch_size=2)


@pytest.fixture(scope="session")
def generator(few, offline_pack, quick, tmp_path_factory):
    """The folder of a barely trained generator."""
    out = tmp_path_factory.mktemp("deid") / "generator"
    train_iirc(*few, offline_pack.recogniser, out, quick)
    return out


@pytest.fixture
def with_crops(tmp_path_factory):
    """Make a FaceSet with the ids of `faces` and these crops, stored without loss."""

    def make(faces, crops):
        encoded = [cv2.imencode(".png", crop[..., ::-1])[1].tobytes() for crop in crops]
        batch = bare_batch(faces.column("face_id").to_numpy(), faces.identities, encoded)
        return write_faceset(tmp_path_factory.mktemp("faces") / "faces", [batch], shards=3)

    return make

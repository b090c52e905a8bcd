import cv2
import numpy as np
import pyarrow as pa
import pytest

from facewright.data.faceset import write_faceset
from facewright.deid.batches import bare_batch
from facewright.privacy.inspection import Paired


@pytest.fixture(scope="session")
def few(orl_faces, orl_embeddings):
    """Three photos each of twelve ORL people, and their embeddings."""
    people = np.unique(orl_faces.identities)[:12]
    rows = np.concatenate([np.flatnonzero(orl_faces.identities == each)[:3] for each in people])
    return orl_faces.select(rows), np.asarray(orl_embeddings[rows])


@pytest.fixture
def pair(tmp_path_factory):
    """Pair `faces` with a candidate of these crops, which is stored in another order."""

    def make(faces, crops, filled=None):
        encoded = [
            crop if isinstance(crop, bytes) else cv2.imencode(".png", crop[..., ::-1])[1].tobytes()
            for crop in crops
        ]
        batch = bare_batch(faces.column("face_id").to_numpy(), faces.identities, encoded)
        batch = batch.append_column("filled", pa.array(filled or [None] * len(crops), pa.string()))
        folder = tmp_path_factory.mktemp("faces") / "faces"
        return Paired.of(faces, write_faceset(folder, [batch], shards=3))

    return make

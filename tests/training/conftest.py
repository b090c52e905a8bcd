import numpy as np
import pyarrow as pa
import pytest

from facewright.data.crops import encode_crop
from facewright.data.faceset import write_faceset


@pytest.fixture(scope="session")
def noise_faces(tmp_path_factory):
    """Eleven crops of noise, labelled 1, 3 and 7."""
    crops = np.random.default_rng(0).integers(0, 256, (11, 112, 112, 3), np.uint8)
    table = pa.table(
        {
            "face_id": np.arange(11),
            "identity_id": np.resize([1, 3, 7], 11),
            "crop": [encode_crop(crop) for crop in crops],
            "reason": pa.nulls(11, pa.string()),
        }
    )
    return write_faceset(tmp_path_factory.mktemp("noise") / "faces", [table], shards=2)

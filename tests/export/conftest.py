import cv2
import numpy as np
import pyarrow as pa
import pytest

from facewright.data.faceset import write_faceset
from facewright.data.ids import face_id, identity_id


@pytest.fixture(scope="session")
def store_faces(orl_crops):
    """Store a face under each label. Every fifth crop is a PNG, as an aligned source may give."""

    def store(folder, labels):
        rng, crops = np.random.default_rng(0), []
        for row in range(len(labels)):
            crop = cv2.add(orl_crops[row % 8], rng.integers(0, 3, (112, 112, 3), np.uint8))
            crops.append(cv2.imencode(".jpg" if row % 5 else ".png", crop)[1].tobytes())
        paths = [f"{label}/photo{row}.jpg" for row, label in enumerate(labels)]
        table = {
            "face_id": [face_id(b"salt", path, "") for path in paths],
            "identity_id": [identity_id(b"salt", label) for label in labels],
            "path": paths,
            "label": labels,
            "crop": crops,
            "reason": pa.nulls(len(labels), pa.string()),
        }
        return write_faceset(folder, [pa.table(table)], shards=3)

    return store


@pytest.fixture(scope="session")
def orl_crops(orl_source, offline_pack):
    """Aligned crops of eight ORL people."""
    from facewright.models.align import align
    from facewright.models.detect import load_detector

    detector = load_detector(offline_pack)
    photos = [cv2.imread(str(file)) for file in sorted(orl_source.glob("*/0.png"))[:8]]
    return [align(photo, detector.main_face(photo).landmarks) for photo in photos]

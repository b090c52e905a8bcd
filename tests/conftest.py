import os
from pathlib import Path

import cv2
import pytest
from hypothesis import settings

from facewright.demo.orl import orl_photos

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def test_data():
    """The folder of public research data (LFW and others), where it is at hand."""
    if "FACEWRIGHT_TEST_DATA" not in os.environ:
        pytest.skip("FACEWRIGHT_TEST_DATA is not set")
    return Path(os.environ["FACEWRIGHT_TEST_DATA"])


@pytest.fixture(scope="session")
def orl_source(tmp_path_factory):
    """The 398 ORL photos, correctly labelled, as a folder per person. Do not change it."""
    root = tmp_path_factory.mktemp("orl")
    for person, photos in orl_photos().items():
        (root / person).mkdir()
        for shot, photo in enumerate(photos):
            cv2.imwrite(str(root / person / f"{shot}.png"), photo)
    return root


@pytest.fixture(scope="session")
def offline_pack():
    from facewright.models.packs import find_pack

    return find_pack("offline")


@pytest.fixture(scope="session")
def orl_faces(orl_source, offline_pack, tmp_path_factory):
    """The ORL photos as a FaceSet."""
    from facewright.ingest.config import IngestConfig
    from facewright.ingest.photos import ingest_photos
    from facewright.sources.listing import list_source

    out = tmp_path_factory.mktemp("orl_faces") / "faces"
    listing = list_source(orl_source)
    return ingest_photos(orl_source, listing, out, offline_pack, IngestConfig(), salt=b"tests")


@pytest.fixture(scope="session")
def orl_embeddings(orl_faces, offline_pack):
    """The offline pack's embeddings, row for row with `orl_faces`."""
    from facewright.ingest.embeddings import embed_faces

    return embed_faces(orl_faces, offline_pack.recogniser)

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import cv2
import pytest
from hypothesis import settings

from facewright.demo.orl import orl_photos
from facewright.device import DEVICE_VARIABLE, built_for_cuda, visible_gpus

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

WEED_PORTS = [f"-{x}.port{y}" for x in ("s3", "master", "volume", "filer") for y in ("", ".grpc")]

# Tests compare bytes, which only the CPU promises. Those marked `gpu` ask for one themselves.
os.environ[DEVICE_VARIABLE] = "cpu"
os.environ["COLUMNS"] = "120"  # output is wrapped to the terminal


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each folder's tests on one worker, as they share costly fixtures. Longest first."""
    items.sort(key=lambda item: item.path.parent.name != "pipeline")
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


def pytest_runtest_setup(item):
    for marker in item.iter_markers("gpu"):
        if not visible_gpus():
            pytest.skip("this machine has no GPU")
        for library in marker.args or ["torch"]:
            if not built_for_cuda(library):
                pytest.skip(f"{library} is built for the CPU")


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


@contextmanager
def _seaweed(folder):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    user = {"name": "test", "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    with ExitStack() as held:
        free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in WEED_PORTS]
        ports = [server.getsockname()[1] for server in free]
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    command += ["-volume.max=100", "-master.volumeSizeLimitMB=16"]
    command += [f"{flag}={port}" for flag, port in zip(WEED_PORTS, ports, strict=True)]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert server.poll() is None, (folder / "log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", ports[0])):
                break
            time.sleep(0.1)
        yield ports[0]
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def start_seaweed(tmp_path_factory):
    return lambda: _seaweed(tmp_path_factory.mktemp("seaweed"))


@pytest.fixture(scope="session")
def seaweed(start_seaweed):
    """The port of an S3 server that listens on loopback only."""
    with start_seaweed() as port:
        yield port


@pytest.fixture
def connect_s3(monkeypatch):
    from facewright.sources import s3

    def connect(port):
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        settings = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        s3.client_of.cache_clear()
        return s3.client_of(os.getpid())

    yield connect
    s3.client_of.cache_clear()


@pytest.fixture
def s3_client(seaweed, connect_s3):
    return connect_s3(seaweed)


@pytest.fixture
def bucket(s3_client):
    from botocore.exceptions import BotoCoreError, ClientError

    name = f"b{uuid.uuid4().hex}"
    for _ in range(20):  # the port opens before the store behind it is ready
        with suppress(BotoCoreError, ClientError):
            s3_client.create_bucket(Bucket=name)
            break
        time.sleep(0.5)
    return name

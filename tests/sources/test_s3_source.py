"""Against SeaweedFS, and a server that fails on purpose. Both listen on loopback only."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from botocore.exceptions import BotoCoreError, ClientError

from facewright.errors import UserError
from facewright.sources import s3
from facewright.sources.entries import UnreachableSourceError
from facewright.sources.listing import list_source
from facewright.sources.reading import read_entries

PORTS = [f"-{x}.port{y}" for x in ("s3", "master", "volume", "filer") for y in ("", ".grpc")]


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH")
    folder = tmp_path_factory.mktemp("seaweed")
    user = {"name": "test", "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    with ExitStack() as held:
        free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in PORTS]
        ports = [server.getsockname()[1] for server in free]
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-s3.config=s3.json"]
    command += ["-volume.max=100", "-master.volumeSizeLimitMB=16"]
    command += [f"{flag}={port}" for flag, port in zip(PORTS, ports, strict=True)]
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


@pytest.fixture
def connect(monkeypatch):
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
        s3._client.cache_clear()
        return s3._client(os.getpid())

    yield connect
    s3._client.cache_clear()


@pytest.fixture
def client(seaweed, connect):
    return connect(seaweed)


@pytest.fixture
def bucket(client):
    name = f"b{uuid.uuid4().hex}"
    for _ in range(20):  # the port opens before the store behind it is ready
        with suppress(BotoCoreError, ClientError):
            client.create_bucket(Bucket=name)
            break
        time.sleep(0.5)
    return name


@pytest.mark.parametrize("versioning", [None, {"Status": "Enabled"}])
def test_a_prefix_equals_its_folder_over_several_pages(
    client, bucket, photos, load, expected, monkeypatch, versioning
):
    if versioning:
        client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=versioning)
    for path, content in (photos | {"1/.DS_Store": b"x", "9/gone.jpg": b"x"}).items():
        client.put_object(Bucket=bucket, Key=f"set/{path}", Body=content)
    client.put_object(Bucket=bucket, Key="set2/1/a.jpg", Body=b"beside the prefix")
    client.delete_object(Bucket=bucket, Key="set/9/gone.jpg")
    monkeypatch.setattr(s3, "_KEYS_PER_PAGE", 4)
    assert load(f"s3://{bucket}/set") == expected


def test_the_listed_version_is_read_after_an_overwrite(client, bucket):
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    url, listings = f"s3://{bucket}", []
    for content in (b"old", b"new"):
        client.put_object(Bucket=bucket, Key="Ann/1.jpg", Body=content)
        listings.append(list_source(url))
    assert [list(read_entries({"main": url}, rows)) for rows in listings] == [[b"old"], [b"new"]]
    assert listings[0]["sha256"] != listings[1]["sha256"]


def test_an_overwrite_without_versions_is_refused_without_a_name(client, bucket):
    client.put_object(Bucket=bucket, Key="Ann/1.jpg", Body=b"old")
    listing = list_source(f"s3://{bucket}/")
    client.put_object(Bucket=bucket, Key="Ann/1.jpg", Body=b"new")
    with pytest.raises(UserError, match=r"^A photo in the source was changed"):
        list(read_entries({"main": f"s3://{bucket}/"}, listing))


def test_a_wrong_bucket_or_prefix_is_named(bucket):
    with pytest.raises(UnreachableSourceError, match=r"s3://absent/x: .*NoSuchBucket"):
        list_source("s3://absent/x")
    with pytest.raises(UserError, match="holds no photos"):
        list_source(f"s3://{bucket}/x")


def test_failures_are_retried_and_versions_need_not_be_allowed(connect, load):
    contents = b'<Contents><Key>Ann/1.jpg</Key><ETag>"e"</ETag><Size>5</Size></Contents>'
    answers = [
        (403, b"<Error><Code>AccessDenied</Code></Error>", 0),
        (503, b"<Error><Code>SlowDown</Code></Error>", 0),
        (200, b"<ListBucketResult>" + contents + b"</ListBucketResult>", 0),
        (200, b"ph", 3),
        (200, b"photo", 0),
    ]

    class Flaky(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body, missing = answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", str(len(body) + missing))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        connect(server.server_port)
        try:
            assert load("s3://bucket") == {"Ann/1.jpg": ("Ann", b"photo")}
        finally:
            server.shutdown()

"""Against SeaweedFS, and a server that fails on purpose. Both listen on loopback only."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from facewright.errors import UserError
from facewright.sources import s3
from facewright.sources.entries import UnreachableSourceError
from facewright.sources.listing import list_source
from facewright.sources.reading import read_entries


@pytest.mark.parametrize("versioning", [None, {"Status": "Enabled"}])
def test_a_prefix_equals_its_folder_over_several_pages(
    s3_client, bucket, photos, load, expected, monkeypatch, versioning
):
    if versioning:
        s3_client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration=versioning)
    for path, content in (photos | {"1/.DS_Store": b"x", "9/gone.jpg": b"x"}).items():
        s3_client.put_object(Bucket=bucket, Key=f"set/{path}", Body=content)
    s3_client.put_object(Bucket=bucket, Key="set2/1/a.jpg", Body=b"beside the prefix")
    s3_client.delete_object(Bucket=bucket, Key="set/9/gone.jpg")
    monkeypatch.setattr(s3, "_KEYS_PER_PAGE", 4)
    assert load(f"s3://{bucket}/set") == expected


def test_the_listed_version_is_read_after_an_overwrite(s3_client, bucket):
    s3_client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    url, listings = f"s3://{bucket}", []
    for content in (b"old", b"new"):
        s3_client.put_object(Bucket=bucket, Key="Ann/1.jpg", Body=content)
        listings.append(list_source(url))
    assert [list(read_entries({"main": url}, rows)) for rows in listings] == [[b"old"], [b"new"]]
    assert listings[0]["sha256"] != listings[1]["sha256"]


def test_an_overwrite_without_versions_is_refused_without_a_name(s3_client, bucket):
    s3_client.put_object(Bucket=bucket, Key="Ann/1.jpg", Body=b"old")
    listing = list_source(f"s3://{bucket}/")
    s3_client.put_object(Bucket=bucket, Key="Ann/1.jpg", Body=b"new")
    with pytest.raises(UserError, match=r"^A photo in the source was changed"):
        list(read_entries({"main": f"s3://{bucket}/"}, listing))


def test_an_empty_object_is_a_dropped_row(s3_client, bucket):
    for key, content in {"1/a.jpg": b"photo", "1/empty.jpg": b""}.items():
        s3_client.put_object(Bucket=bucket, Key=key, Body=content)
    assert list_source(f"s3://{bucket}")["reason"].to_pylist() == [None, "not_an_image"]


def test_a_wrong_bucket_or_prefix_is_named(bucket):
    with pytest.raises(UnreachableSourceError, match=r"s3://absent/x: .*NoSuchBucket"):
        list_source("s3://absent/x")
    with pytest.raises(UserError, match="holds no photos"):
        list_source(f"s3://{bucket}/x")


def test_failures_are_retried_and_versions_need_not_be_allowed(connect_s3, load):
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
        connect_s3(server.server_port)
        try:
            assert load("s3://bucket") == {"Ann/1.jpg": ("Ann", b"photo")}
        finally:
            server.shutdown()

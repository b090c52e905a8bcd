import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from facewright.cluster.arguments import pack, unpack
from facewright.cluster.job import Transfer
from facewright.cluster.stores import open_store
from facewright.cluster.transfer import fetch, fetch_inputs, files_in, node_cache, send
from facewright.errors import UserError

NAMES = ["a", "ab", "deep/er/b"]


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path):
    root = tmp_path if request.param == "disk" else f"s3://{request.getfixturevalue('bucket')}"
    return open_store(f"{root}/remote/")


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    for name in "xyz":
        (folder / name).write_text(name * 100)
    return folder


def test_deleting_an_object_or_a_folder_spares_names_that_start_alike(store):
    for name in NAMES:
        (store / "job").write(name, name.encode())
    (store / "job2").write("a", b"beside")
    assert (store / "job").names() == NAMES
    (store / "job").delete("a")
    assert [(store / "job").read(name) for name in NAMES] == [None, b"ab", b"deep/er/b"]
    (store / "job").clear()
    assert store.names() == ["job2/a"]


def test_clearing_leaves_no_older_version_and_no_unfinished_upload(s3_client, bucket):
    s3_client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    store = open_store(f"s3://{bucket}/job")
    for content in (b"old centres", b"new centres"):
        store.write("piece", content)
    store.write("gone", b"centres")
    s3_client.delete_object(Bucket=bucket, Key="job/gone")
    s3_client.create_multipart_upload(Bucket=bucket, Key="job/half")
    assert len(s3_client.list_object_versions(Bucket=bucket)["Versions"]) == 3
    assert s3_client.list_multipart_uploads(Bucket=bucket)["Uploads"]
    store.clear()
    left = s3_client.list_object_versions(Bucket=bucket)
    left |= s3_client.list_multipart_uploads(Bucket=bucket)
    assert not any(left.get(field) for field in ("Versions", "DeleteMarkers", "Uploads"))


def test_a_missing_bucket_or_wrong_credentials_stop_a_launch(bucket, work, site, monkeypatch):
    from facewright.cluster.launch import launch
    from facewright.sources.s3 import client_of

    with pytest.raises(UserError, match=r"^s3://absent: .*Create the bucket"):
        launch(work(), None, site("s3://absent/x", launcher="slurm"))
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    client_of.cache_clear()
    with pytest.raises(UserError, match=r"SignatureDoesNotMatch.*credentials"):
        launch(work(), None, site(f"s3://{bucket}", launcher="slurm"))


def test_only_new_content_is_sent_and_what_is_no_longer_wanted_goes(store, files):
    first = send(files, ["x", "y"], store)
    assert first == {name: hashlib.sha256(name.encode() * 100).hexdigest() for name in "xy"}
    store.write(first["y"], b"not sent again")
    second = send(files, ["y", "z"], store)
    assert store.names() == sorted(second.values())
    assert store.read(first["y"]) == b"not sent again"


def test_a_damaged_object_is_never_used_and_is_sent_again(store, files, tmp_path):
    hashes = send(files, ["x"], store)
    store.write(hashes["x"], b"damaged")
    with pytest.raises(OSError, match="damaged"):
        fetch(store, hashes, tmp_path / "node")
    assert not files_in(tmp_path / "node")
    fetch(store, send(files, ["x"], store), tmp_path / "node")
    assert (tmp_path / "node/x").read_text() == "x" * 100


def test_a_node_reuses_sound_shards_mends_others_and_forgets_old_ones(
    store, files, tmp_path, monkeypatch
):
    monkeypatch.setenv("FACEWRIGHT_CACHE", str(tmp_path / "cache"))
    cache, every = node_cache("owner"), send(files, "xyz", store)

    def prepare(attempt, names):
        shards = {name: every[name] for name in names}
        transfer = Transfer(
            owner="owner", shards_url=store.url, shards=shards, others={}, keep_shards=True
        )
        fetch_inputs(transfer, store, cache / "jobs" / attempt / "0")

    prepare("first", "xyz")
    store.delete(every["x"])
    (cache / "shards" / every["y"]).write_text("rotten")
    prepare("second", "xy")
    shards = sorted(f"shards/{every[name]}" for name in "xy")
    assert files_in(cache) == ["jobs/second/0/x", "jobs/second/0/y", "lock", *shards]
    assert [(cache / "jobs/second/0" / name).read_text()[:2] for name in "xy"] == ["xx", "yy"]


def test_arguments_arrive_whole_and_without_names_or_paths(work, tmp_path):
    sent = work(seed=5)
    faces = sent.keywords["faces"]
    sent.keywords["faces"] = faces = faces.relabel(faces.identities // 2).select(np.r_[40, 3:20])
    call = pack(sent, tmp_path / "inputs")
    arrived = unpack(type(call).model_validate_json(call.model_dump_json()), tmp_path / "inputs")
    found, every = arrived.keywords["faces"], np.arange(len(faces))
    assert (arrived.func, arrived.keywords["config"]) == (sent.func, sent.keywords["config"])
    assert arrived.keywords["teacher"].read_bytes() == sent.keywords["teacher"].read_bytes()
    assert found.encoded(every) == faces.encoded(every)
    assert found.identities.tolist() == faces.identities.tolist()
    assert found.column("face_id").equals(faces.column("face_id"))
    assert "/" not in call.model_dump_json()
    others = [name for name in files_in(tmp_path / "inputs") if not name.endswith(".arrow")]
    assert others == ["faces/selection", "teacher.onnx"]
    assert pq.read_schema(tmp_path / "inputs/faces/selection").types == [pa.int64()] * 3

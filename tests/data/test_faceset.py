import pickle

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.data.faceset import FaceSet, replace_faces, write_faceset
from facewright.data.tables import write_table
from facewright.errors import UserError


def inputs(count, seed=0):
    rng = np.random.default_rng(seed)
    dropped = rng.random(count) < 0.2
    return pa.table(
        {
            "face_id": np.arange(count),
            "identity_id": rng.integers(0, 9, count),
            "crop": pa.array([b"crop %d" % n for n in range(count)], pa.binary(), mask=dropped),
            "reason": pa.array(["no_face"] * count, pa.string(), mask=~dropped),
        }
    )


def batches(table, size):
    return [table.slice(start, size) for start in range(0, len(table), size)]


@given(count=st.integers(1, 3000), shards=st.integers(1, 12), size=st.integers(50, 2000))
def test_every_face_gets_its_own_crop_back(tmp_path_factory, count, shards, size):
    table = inputs(count, seed=count)
    faces = write_faceset(tmp_path_factory.mktemp("set") / "faces", batches(table, size), shards)
    assert len(faces) + sum(faces.dropped().values()) == count
    shuffled = faces.select(np.random.default_rng(0).permutation(len(faces)))
    ids = shuffled.column("face_id").to_pylist()
    assert shuffled.encoded(np.arange(len(faces))) == [b"crop %d" % n for n in ids]
    assert shuffled.identities.tolist() == table["identity_id"].to_numpy()[ids].tolist()


def test_the_files_do_not_depend_on_batching(tmp_path):
    for size in (37, 4000):
        write_faceset(tmp_path / str(size), batches(inputs(4000), size), 2)
    one, other = ([f.read_bytes() for f in sorted(d.rglob("*.*"))] for d in tmp_path.iterdir())
    assert len(one) == 3
    assert one == other


def test_an_open_store_can_be_sent_to_a_worker(tmp_path):
    store = write_faceset(tmp_path / "faces", [inputs(50)], 2).store
    expected = store.encoded(np.arange(30))
    assert pickle.loads(pickle.dumps(store)).encoded(np.arange(30)) == expected


def test_a_failed_write_leaves_nothing(tmp_path):
    def interrupted():
        yield inputs(10)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_faceset(tmp_path / "faces", interrupted(), 2)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "version", "expected"),
    [("faceset", 99, "Upgrade"), ("listing", 1, "not a Facewright")],
)
def test_a_newer_or_foreign_manifest_is_refused(tmp_path, kind, version, expected):
    write_table(tmp_path / "manifest.parquet", inputs(1), kind, version)
    with pytest.raises(UserError, match=expected):
        FaceSet.open(tmp_path)


def test_replacing_faces_gives_the_shards_of_a_fresh_write(tmp_path):
    rng = np.random.default_rng(0)
    crops = [None if rng.random() < 0.1 else rng.bytes(rng.integers(1, 9)) for _ in range(5000)]

    def write(name):
        inputs = {
            "face_id": np.arange(len(crops)),
            "identity_id": np.arange(len(crops)) % 7,
            "reason": [None if crop else "no_face" for crop in crops],
            "crop": crops,
        }
        return write_faceset(tmp_path / name, [pa.table(inputs)], shards=3)

    faces = write("revised")
    positions = rng.permutation(len(faces))[:50]
    ids, new = faces.column("face_id").take(positions), [rng.bytes(20) for _ in positions]
    replace_faces(faces, positions, pa.table({"crop": new, "note": ids}))
    for row, crop in zip(ids.to_pylist(), new, strict=True):
        crops[row] = crop
    revised, fresh = FaceSet.open(tmp_path / "revised"), write("fresh")
    for shard in (tmp_path / "fresh/shards").iterdir():
        assert shard.read_bytes() == (tmp_path / "revised/shards" / shard.name).read_bytes()
    assert revised.manifest.drop_columns("note") == fresh.manifest
    assert revised.column("note").take(positions) == ids
    assert revised.manifest["note"].null_count == len(crops) - len(positions)

import csv
import json
import struct
import tarfile
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
import webdataset
from hypothesis import example, given
from hypothesis import strategies as st

from facewright.attributes.config import AttributesConfig
from facewright.attributes.labels import read_labels
from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.export import formats
from facewright.export import samples as samples_module
from facewright.export.datasheet import Provenance
from facewright.export.names import folder_names
from facewright.export.samples import Samples
from facewright.export.write import export_faces
from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.sources.listing import list_source

FORMATS = ["folder", "webdataset", "recordio"]
NAMES = ["Ann Lee", "Zoë", "李雷", "007", "7", "O'Neil, Pat"]
AWKWARD = ["..", "../up", "/root", "a/b", "a\\b", "ann", "Ann", "CON", "labels.csv", "web:0001"]
AWKWARD += [".hidden", "Thumbs.db", "100%", "é" * 200]
FORMULAS = ["=1+1", "@handle", "-x", "'=x"]
ABOUT = Provenance("test faces", "Made by a test.")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(formats, "_FACES_PER_SHARD", 16)
    monkeypatch.setattr(samples_module, "_FACES_PER_BATCH", 10)


@pytest.fixture(scope="module")
def samples(store_faces, tmp_path_factory):
    labels = [name for count, name in enumerate(NAMES, 5) for _ in range(count)]
    faces = store_faces(tmp_path_factory.mktemp("stored") / "faces", labels)
    attributes = {
        "age": ["3-9", None, "70+"] * 15,
        "yaw": ["-12.5", "0", "30"] * 15,
        "hat": ["yes", "no", None] * 15,
        "hat_model_labelled": [True, False, False] * 15,
    }
    notes = pa.table({"source_path": faces.column("path")})
    return Samples.of(faces, faces.column("label"), notes, pa.table(attributes))


def labelled_crops(faces):
    return Counter(
        zip(faces.column("label").to_pylist(), faces.encoded(np.arange(len(faces))), strict=True)
    )


def rows_of(file):
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.DictReader(lines))


def imported(location, pack):
    out = location.with_name("imported")
    return ingest_photos(
        {"main": location}, list_source(location), out, pack, IngestConfig(), b"", 1
    )


@pytest.mark.parametrize("layout", FORMATS)
def test_export_then_import_loses_nothing(layout, samples, offline_pack, tmp_path):
    export_faces(samples, tmp_path / "out", layout, ABOUT)
    again = imported(tmp_path / "out", offline_pack)
    assert not again.dropped()
    assert labelled_crops(again) == labelled_crops(samples.faces)

    sheet = read_labels(tmp_path / "out" / "attributes.csv", AttributesConfig()).table
    said = {row["path"]: row for row in sheet.to_pylist()}
    crops = samples.faces.encoded(np.arange(len(samples)))
    expected = dict(zip(crops, samples.attributes.to_pylist(), strict=True))
    (mark,) = (name for name in sheet.column_names if "model_labelled" in name)
    for row, path in enumerate(again.column("path").to_pylist()):
        before, after = expected[again.encoded(np.array([row]))[0]], said[path]
        assert all(after[name] == before[name] for name in ("age", "yaw", "hat"))
        assert (after[mark] in ("yes", True)) == before["hat_model_labelled"]


@pytest.mark.parametrize("layout", FORMATS)
def test_awkward_labels_stay_apart_and_inside_the_export(layout, store_faces, tmp_path):
    faces = store_faces(tmp_path / "faces", AWKWARD + FORMULAS)
    out = tmp_path / "deep" / "out"
    export_faces(Samples.of(faces, faces.column("label")), out, layout, ABOUT)
    assert list(out.parent.iterdir()) == [out]
    assert sorted(list_source(out)["label"].to_pylist()) == sorted(AWKWARD + FORMULAS)
    guarded = {f"'{label}" for label in FORMULAS}
    for name in ("labels.csv", "faces.csv"):
        assert {row["label"] for row in rows_of(out / name)} == {*AWKWARD, *guarded}


@given(st.sets(st.text("aAéÉe\u0301ß. /\\%~2F:\n\0", max_size=4), max_size=30))
@example({"", "nul.txt", "x" * 300, "x" * 301, "a/b", "a%2Fb", "__MACOSX"})
def test_folder_names_are_portable_and_distinct(labels):
    names = folder_names(sorted(labels))
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names}) == len(labels)
    for name in names:
        assert 0 < len(name.encode()) <= 255
        assert not set(name) & set("/\\:\n\0")
        assert name == name.strip(". ")
        assert name.lower() not in ("nul.txt", "__macosx")


def test_ordinary_labels_are_their_own_folder_names():
    assert folder_names(NAMES) == NAMES


def test_the_webdataset_package_reads_every_sample(samples, tmp_path):
    export_faces(samples, tmp_path / "out", "webdataset", ABOUT)
    shards = sorted(map(str, (tmp_path / "out").glob("*.tar")))
    read = list(webdataset.WebDataset(shards, shardshuffle=False))
    facts = [json.loads(sample["json"]) for sample in read]
    crops = [sample.get("jpg") or sample["png"] for sample in read]
    assert ["png" in sample for sample in read] == [crop[1:4] == b"PNG" for crop in crops]
    found = Counter((fact["label"], crop) for fact, crop in zip(facts, crops, strict=True))
    assert found == labelled_crops(samples.faces)
    classes = [int(sample["cls"]) for sample in read]
    assert classes == [sorted(NAMES).index(fact["label"]) for fact in facts]
    assert Counter(fact["age"] for fact in facts) == {"3-9": 15, None: 15, "70+": 15}
    assert list(Counter(sample["__url__"] for sample in read).values()) == [15, 15, 15]
    assert np.count_nonzero(np.diff(classes)) > len(classes) / 2
    decoded = webdataset.WebDataset(shards, shardshuffle=False).decode("rgb8")
    assert {image.shape for image, _ in decoded.to_tuple("jpg;png", "cls")} == {(112, 112, 3)}


def read_record(out, key):
    """Read by the index, as MXNet does, with none of Facewright's code."""
    offsets = dict(np.loadtxt(out / "train.idx", np.int64).tolist())
    data = (out / "train.rec").read_bytes()[offsets[key] :]
    magic, size, flag, label = struct.unpack_from("<IIIf", data)
    assert magic == 0xCED7230A
    labels = struct.unpack_from(f"<{flag}f", data, 32) if flag else label
    return flag, labels, data[32 + 4 * flag : 8 + size]


def as_arcface_torch_reads(out):
    flag, labels, _ = read_record(out, 0)
    keys = range(1, int(labels[0])) if flag else np.loadtxt(out / "train.idx", np.int64)[:, 0]
    names = {int(row["class"]): row["label"] for row in rows_of(out / "labels.csv")}
    assert sorted(names) == list(range(len(names)))
    return Counter((names[label], crop) for _, label, crop in (read_record(out, k) for k in keys))


def test_recordio_has_insightfaces_layout(samples, tmp_path):
    export_faces(samples, out := tmp_path / "out", "recordio", ABOUT)
    assert as_arcface_torch_reads(out) == labelled_crops(samples.faces)
    assert read_record(out, 0) == (2, (46, 52), b"")
    members = [range(*map(int, read_record(out, key)[1])) for key in range(46, 52)]
    assert [key for keys in members for key in keys] == list(range(1, 46))
    assert [{read_record(out, key)[1] for key in keys} for keys in members] == [
        {n} for n in range(6)
    ]
    assert (out / "property").read_text() == "6,112,112"
    assert "num_classes = 6` and `config.num_image = 45" in (out / "datasheet.md").read_text()


def test_recordio_leaves_out_ranges_that_float32_would_round(samples, tmp_path, monkeypatch):
    limit = formats._EXACT_IN_FLOAT32
    assert int(np.float32(limit - 1)) == limit - 1
    assert int(np.float32(limit + 1)) != limit + 1
    monkeypatch.setattr(formats, "_EXACT_IN_FLOAT32", 51)
    export_faces(samples, out := tmp_path / "out", "recordio", ABOUT)
    assert read_record(out, 0)[0] == 0
    assert as_arcface_torch_reads(out) == labelled_crops(samples.faces)
    assert sorted(list_source(out)["label"].to_pylist()) == sorted(
        samples.faces.column("label").to_pylist()
    )
    monkeypatch.setattr(formats, "_EXACT_IN_FLOAT32", 5)
    with pytest.raises(UserError, match="cannot tell 6 classes apart"):
        export_faces(samples, tmp_path / "more", "recordio", ABOUT)


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder): file.read_bytes() for file in files}


@pytest.mark.parametrize("layout", FORMATS)
def test_two_exports_have_the_same_bytes(layout, samples, tmp_path, monkeypatch):
    export_faces(samples, tmp_path / "first", layout, ABOUT)
    monkeypatch.setattr(samples_module, "_FACES_PER_BATCH", 7)
    export_faces(samples, tmp_path / "second", layout, ABOUT)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    for shard in (tmp_path / "first").glob("*.tar"):
        with tarfile.open(shard) as tar:
            assert {(member.mtime, member.uname) for member in tar} == {(0, "")}


@pytest.mark.parametrize("layout", FORMATS)
def test_a_failure_leaves_nothing(layout, samples, tmp_path, monkeypatch):
    reads = iter([FaceSet.encoded, FaceSet.encoded])

    def fail_later(faces, rows):
        if read := next(reads, None):
            return read(faces, rows)
        raise OSError("No space left on device")

    monkeypatch.setattr(FaceSet, "encoded", fail_later)
    with pytest.raises(OSError, match="No space"):
        export_faces(samples, tmp_path / "out", layout, ABOUT)
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten(samples, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    for out in (tmp_path, tmp_path / "mine.txt"):
        with pytest.raises(UserError, match="already exists"):
            export_faces(samples, out, "folder", ABOUT)
    assert list(contents(tmp_path).values()) == [b"mine"]
    (tmp_path / "empty").mkdir()
    export_faces(samples, tmp_path / "empty", "folder", ABOUT)
    assert len(rows_of(tmp_path / "empty" / "faces.csv")) == 45


def test_an_empty_selection_is_refused(samples, tmp_path):
    with pytest.raises(UserError, match="no faces to export"):
        export_faces(Samples.of(samples.faces.select(np.arange(0))), tmp_path, "folder", ABOUT)


def test_the_datasheet_counts_faces_and_model_labels_and_names_nobody(samples, tmp_path):
    export_faces(samples, tmp_path / "out", "folder", ABOUT)
    text = (tmp_path / "out" / "datasheet.md").read_text()
    assert "45 faces of 6 people" in text
    assert "from 5 to 10 faces; the median is 7.5" in text
    assert "| hat | 30 | 15 |" in text
    assert "| age | 30 | 0 |" in text
    assert not any(name in text for name in NAMES[:3])

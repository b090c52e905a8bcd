"""The same faces give the same labels and decisions, however the source holds and orders them."""

import io
import tarfile
import zipfile

import cv2
import numpy as np
import pytest

from facewright.cleaning.cast import cast_round
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.duplicates import deduplicate
from facewright.cleaning.ledger import make_ledger
from facewright.cleaning.overlap import remove_overlap
from facewright.data.recordio import RecordWriter
from facewright.ingest.config import IngestConfig
from facewright.ingest.embeddings import embed_faces
from facewright.ingest.photos import ingest_photos
from facewright.sources.listing import list_source


@pytest.fixture(scope="module")
def photos(orl_files):
    """Labels and photos: eight people, with two strangers, a misfiled photo and three copies."""
    photos = [(n, orl_files[f"person_0{n}/{shot}.png"]) for n in range(1, 9) for shot in range(5)]
    photos += [(1, orl_files["person_30/0.png"]), (2, orl_files["person_31/0.png"])]
    photos += [(3, orl_files["person_04/7.png"]), photos[22], (7, photos[27][1])]
    pixels = cv2.imdecode(np.frombuffer(photos[0][1], np.uint8), cv2.IMREAD_COLOR)
    return [*photos, (1, cv2.imencode(".jpg", pixels)[1].tobytes())]


def named(photos, seed):
    """Number the photos in a random order, as paths."""
    order = np.random.default_rng(seed).permutation(len(photos))
    return {f"{photos[at][0]}/{number:03d}.png": photos[at][1] for number, at in enumerate(order)}


@pytest.fixture(scope="module")
def outcome(offline_pack, tmp_path_factory):
    """Run a source through ingest and cleaning, and describe each face by its crop."""

    def outcome(source):
        out, config = tmp_path_factory.mktemp("outcome") / "faces", CleanConfig()
        listing = list_source(source)
        faces = ingest_photos(source, listing, out, offline_pack, IngestConfig(), b"tests", 1)
        vectors = embed_faces(faces, offline_pack.recogniser, 1)
        roles = np.zeros(len(faces), np.int64)
        decisions, calibration = cast_round(faces, vectors, roles, config, 1, None)
        decisions = deduplicate(faces, vectors, decisions, config, calibration.metrics())
        decisions = remove_overlap(vectors, decisions, roles, calibration.metrics())
        paths, crops = faces.column("path").to_pylist(), faces.encoded(np.arange(len(faces)))
        crop_of = dict(zip(paths, crops, strict=True))
        rows = [
            (row["label"], row["reason"], row["identity"] or "", crop_of[row["path"]])
            for row in make_ledger(faces, decisions, roles).to_pylist()
        ]
        return sorted(rows), calibration.metrics()

    return outcome


@pytest.fixture(scope="module")
def expected(photos, outcome, write_files, tmp_path_factory):
    return outcome(write_files(tmp_path_factory.mktemp("folder"), named(photos, 0)))


def test_the_folders_noise_is_found(expected):
    reasons = sorted(reason for _, reason, _, _ in expected[0] if reason != "kept")
    assert reasons == ["duplicate"] * 3 + ["moved"] + ["outlier"] * 2


def test_a_zip(photos, outcome, expected, tmp_path):
    with zipfile.ZipFile(tmp_path / "faces.zip", "w") as archive:
        for path, content in named(photos, 1).items():
            archive.writestr(path, content)
    assert outcome(tmp_path / "faces.zip") == expected


def test_a_tar(photos, outcome, expected, tmp_path):
    with tarfile.open(tmp_path / "faces.tar.gz", "w:gz") as archive:
        for path, content in named(photos, 2).items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    assert outcome(tmp_path / "faces.tar.gz") == expected


def test_a_table(photos, outcome, expected, write_files, tmp_path):
    files = named(photos, 3)
    write_files(tmp_path, {f"images/{path[2:]}": content for path, content in files.items()})
    lines = ["path,label", *(f"images/{path[2:]},{path[0]}" for path in files)]
    (tmp_path / "faces.csv").write_text("\n".join(lines))
    assert outcome(tmp_path / "faces.csv") == expected


def test_recordio(photos, outcome, expected, tmp_path):
    with RecordWriter(tmp_path / "train.rec", tmp_path / "train.idx") as writer:
        for key, (path, content) in enumerate(named(photos, 4).items()):
            writer.write(key, [int(path[0])], content)
    assert outcome(tmp_path / "train.rec") == expected


def test_an_s3_prefix(photos, outcome, expected, s3_client, bucket):
    for path, content in named(photos, 5).items():
        s3_client.put_object(Bucket=bucket, Key=f"faces/{path}", Body=content)
    assert outcome(f"s3://{bucket}/faces") == expected

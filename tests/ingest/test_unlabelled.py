"""A source with no labels is clustered into people."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from facewright.ingest.clusters import cluster_faces
from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.similarity.vectors import normalise
from facewright.sources.listing import list_sources


def together(clusters):
    return np.equal.outer(clusters, clusters)[np.triu_indices(len(clusters), 1)]


def generated(seed, shift=0.0):
    """Faces of 60 people, whose scores crowd towards 1 as `shift` grows."""
    rng = np.random.default_rng(seed)
    people = rng.integers(0, 60, 300)
    faces = rng.normal(size=(60, 128))[people] + rng.normal(size=(300, 128))
    return normalise(faces + shift), people


def test_orl_is_sorted_into_its_people(orl_faces, orl_embeddings):
    found, truth = together(cluster_faces(orl_embeddings).anchors), together(orl_faces.identities)
    assert truth[found].mean() > 0.99
    assert found[truth].mean() > 0.97


@pytest.mark.parametrize("seed", range(4))
def test_clusters_match_scipys_average_linkage(seed):
    faces, _ = generated(seed)
    anchors, threshold = cluster_faces(faces)
    expected = fcluster(linkage(faces, "average", "cosine"), 1 - threshold, "distance")
    assert np.array_equal(together(anchors), together(expected))


def test_the_threshold_follows_the_recogniser():
    thresholds = []
    for shift in (0, 3):
        faces, people = generated(0, shift)
        anchors, threshold = cluster_faces(faces)
        found, truth = together(anchors), together(people)
        assert min(truth[found].mean(), found[truth].mean()) > 0.95
        thresholds.append(threshold)
    assert thresholds[0] < 0.4 < 0.8 < thresholds[1]


def test_a_face_between_two_people_does_not_join_them():
    faces, people = generated(0)
    between = normalise(faces[people == 1].mean(axis=0) + faces[people == 2].mean(axis=0))
    anchors, threshold = cluster_faces(np.vstack([faces, between]))
    assert min((faces[people == person] @ between).max() for person in (1, 2)) > threshold
    assert not set(anchors[:-1][people == 1]) & set(anchors[:-1][people == 2])


def test_order_and_copies_change_nothing(orl_embeddings):
    rows = np.random.default_rng(0).permutation([*range(398), *[7] * 500])
    expected = cluster_faces(orl_embeddings).anchors
    assert np.array_equal(rows[cluster_faces(orl_embeddings[rows]).anchors], expected[rows])


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_few_faces_stay_apart(count, orl_embeddings):
    assert cluster_faces(orl_embeddings[:count]).anchors.tolist() == list(range(count))


def test_most_faces_keep_their_anchor_as_photos_are_added(orl_embeddings):
    rows = np.flatnonzero(np.arange(398) % 50)
    before = rows[cluster_faces(orl_embeddings[rows]).anchors]
    assert np.mean(before == cluster_faces(orl_embeddings).anchors[rows]) > 0.9


def test_a_flat_source_beside_a_labelled_one(orl_files, write_files, offline_pack, tmp_path):
    shots = [f"person_0{person}/{shot}.png" for person in range(1, 7) for shot in range(4)]
    flat = {path.replace("/", "-"): orl_files[path] for path in shots} | {"page.jpg": b"<html>"}
    labelled = {"ann/0.png": orl_files["person_20/0.png"], "0.png": orl_files["person_21/0.png"]}
    places = {
        "main": write_files(tmp_path / "labelled", labelled),
        "party": write_files(tmp_path / "flat", flat),
    }
    listing, out = list_sources(places, None), tmp_path / "out/faces"
    faces = ingest_photos(places, listing, out, offline_pack, IngestConfig(), b"a", 1)
    assert faces.dropped() == {"no_label": 1, "not_an_image": 1}
    assert list(out.parent.iterdir()) == [out]
    paths, labels = (np.array(faces.column(name).to_pylist()) for name in ("path", "label"))
    assert np.array_equal(faces.column("model_labelled"), labels != "ann")
    assert np.array_equal(np.char.startswith(labels, "party:cluster_"), labels != "ann")
    people = [path.partition("-")[0] for path in paths]
    assert np.array_equal(together(faces.identities), together(np.unique(people, False, True)[1]))


def test_a_damaged_crop_in_a_flat_source_is_corrupt(orl_faces, ingest, write_files, tmp_path):
    crops = orl_faces.encoded(np.arange(0, 100, 10))
    files = {f"{n}.jpg": crop for n, crop in enumerate(crops)}
    faces = ingest(write_files(tmp_path, files | {"4.jpg": crops[4][:2000]}))
    assert faces.dropped() == {"corrupt": 1}
    paths = faces.column("path").to_pylist()
    assert faces.encoded(np.arange(9)) == [files[path] for path in paths]

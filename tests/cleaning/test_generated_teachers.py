"""CAST on generated embeddings, where the teacher's quality and the truth can be chosen."""

import numpy as np
import pytest

from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.config import CleanConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.overlap import remove_overlap
from facewright.cleaning.split import Role
from facewright.demo.planting import plant
from facewright.errors import UserError
from facewright.similarity.vectors import normalise

# Dimensions, and the median cosines of strangers and of one person.
ARCFACE, CONE, WEAK = (512, 0.0, 0.6), (48, 0.84, 0.95), (32, 0.2, 0.62)


def directions(rng, count, dim=512):
    return normalise(rng.normal(size=(count, dim)))


def photograph(rng, centres, same=0.6):
    """Give one face per centre, some of them poorer photos than others."""
    spread = np.sqrt((1 - same) / same) * rng.lognormal(0, 0.2, (len(centres), 1))
    return normalise(centres + spread * directions(rng, *centres.shape))


def noisy_set(teacher, noise, seed=0):
    (dim, strangers, same), rng = teacher, np.random.default_rng(seed)
    moved = round(noise * 2400 / (5 - 4 * noise))
    people = np.concatenate([np.arange(150).repeat(16), 150 + np.arange(4 * moved)])
    shared = np.sqrt(strangers) * directions(rng, 1, dim)
    centres = normalise(shared + np.sqrt(same - strangers) * directions(rng, people.max() + 1, dim))
    members, outsiders = np.split(np.arange(len(people)), [2400])
    planting = plant(people, members, outsiders, moved=moved, splits=15, copies=40, rng=rng)
    return photograph(rng, centres[people], same)[planting.photos], planting


def with_background(rng, faces, labels):
    """Add 30 ordinary people, labelled from 100, to calibrate on."""
    others = np.arange(30).repeat(10)
    background = photograph(rng, directions(rng, 30)[others])
    return np.concatenate([faces, background]), np.concatenate([labels, 100 + others])


def clean(embeddings, labels, **options):
    return clean_embeddings(embeddings, labels, CleanConfig(), **options)


@pytest.mark.parametrize("noise", [0, 0.2, 0.5])
@pytest.mark.parametrize("teacher", [ARCFACE, CONE], ids=["arcface", "cone"])
def test_the_defaults_fit_any_good_teacher_and_any_noise(teacher, noise):
    embeddings, planting = noisy_set(teacher, noise)
    decisions, calibration = clean(embeddings, planting.labels)
    score = planting.score(decisions.identities, decisions.kept)
    assert score.purity >= 0.995
    assert score.retention >= 0.99
    assert (score.splits_merged, score.wrong_merges) == (15, 0)
    assert score.moved_returned >= score.moved.planted / 2
    assert score.copies.found == 40
    assert calibration.thresholds["noise"] == pytest.approx(noise, abs=0.05)
    assert calibration.thresholds["same_person"] == pytest.approx(teacher[2], abs=0.02)


@pytest.mark.parametrize("noise", [0, 0.2, 0.5])
def test_a_weak_teacher_helps_and_merges_no_strangers(noise):
    embeddings, planting = noisy_set(WEAK, noise)
    decisions = clean(embeddings, planting.labels).decisions
    score = planting.score(decisions.identities, decisions.kept)
    assert score.purity >= 1 - noise / 8 - 0.002
    assert score.retention >= 0.85
    assert score.wrong_merges == 0


@pytest.mark.parametrize("people", [8, 200])
@pytest.mark.parametrize("seed", range(5))
def test_a_teacher_that_cannot_tell_people_apart_is_refused(people, seed):
    embeddings = directions(np.random.default_rng(seed), people * 8, 64)
    with pytest.raises(UserError, match="cannot tell these people apart"):
        clean(embeddings, np.arange(people).repeat(8))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda faces: faces[1:], r"shape \(2440, dim\)"),
        (lambda faces: faces * 2, "Embedding 0 has length 2"),
        (lambda faces: faces * np.nan, "finite"),
    ],
)
def test_bad_embeddings_are_refused(spoil, message):
    embeddings, planting = noisy_set(CONE, 0)
    with pytest.raises(UserError, match=message):
        clean(spoil(embeddings), planting.labels)


@pytest.mark.parametrize("count", [0, 40])
def test_labels_too_small_to_calibrate_on_are_refused(count):
    with pytest.raises(UserError, match="0 people, besides any held out, with 3 or more photos"):
        clean(directions(np.random.default_rng(0), count), np.arange(count) // 2)


def test_merges_do_not_chain_through_a_look_alike():
    rng = np.random.default_rng(0)
    first, last = directions(rng, 2)
    last = normalise(first + 2.4 * last)
    labels = np.repeat([0, 1, 2], [30, 20, 25])
    faces = photograph(rng, np.array([first, normalise(first + last), last])[labels])
    decisions, calibration = clean(*with_background(rng, faces, labels))
    assert first @ normalise(first + last) > calibration.thresholds["merge"] > first @ last
    ends = [set(decisions.identities[:75][(labels == end) & decisions.kept[:75]]) for end in (0, 2)]
    assert not ends[0] & ends[1]
    assert set(decisions.reasons[30:50]) == {Reason.MERGED}


def test_the_smaller_of_two_labels_that_may_be_one_person_is_dropped():
    rng = np.random.default_rng(0)
    first, other = directions(rng, 2)
    labels = np.repeat([0, 1], [20, 30])
    faces = photograph(rng, np.array([first, normalise(first + 1.4 * other)])[labels])
    decisions = clean(*with_background(rng, faces, labels)).decisions
    assert set(decisions.reasons[:20]) == {Reason.AMBIGUOUS}
    assert set(decisions.compared_with[:20]) == {1}
    assert decisions.verified[20:50].all()


def test_small_labels_are_unverified_and_copies_do_not_vouch_for_a_stranger():
    rng = np.random.default_rng(0)
    faces = directions(rng, 6)[[0, 1, 2, 2, 2, 3, 4, 5]]
    decisions = clean(*with_background(rng, faces, np.repeat([0, 1], [2, 6]))).decisions
    assert decisions.reason_names()[:8].to_pylist() == (
        ["unverified"] * 2 + ["no_cluster"] + ["duplicate"] * 2 + ["no_cluster"] * 3
    )
    assert decisions.kept[:2].all()
    assert not decisions.verified[:8].any()


def test_a_hard_face_with_no_neighbour_is_kept_if_it_fits_the_centre():
    rng = np.random.default_rng(0)
    centre, away = directions(rng, 2)
    faces = np.vstack([normalise(centre + 2.5 * away), photograph(rng, np.tile(centre, (8, 1)))])
    decisions, calibration = clean(*with_background(rng, faces, np.zeros(9, np.int64)))
    assert (faces[1:] @ faces[0]).max() < calibration.thresholds["neighbour"]
    assert decisions.reasons[0] == Reason.KEPT


def test_merging_and_moving_can_be_turned_off():
    embeddings, planting = noisy_set(CONE, 0.2)
    config = CleanConfig(merge=False, move=False)
    decisions = clean_embeddings(embeddings, planting.labels, config).decisions
    assert np.array_equal(decisions.identities, planting.labels)


def test_decisions_are_explained_and_the_same_from_disk(tmp_path):
    embeddings, planting = noisy_set(CONE, 0.2)
    np.save(tmp_path / "e.npy", embeddings)
    made, calibration = clean(embeddings, planting.labels, round_number=2)
    made.save(tmp_path / "memory")
    mapped = np.load(tmp_path / "e.npy", mmap_mode="r")
    clean(mapped, planting.labels, round_number=2).decisions.save(tmp_path / "disk")
    assert (tmp_path / "memory").read_bytes() == (tmp_path / "disk").read_bytes()

    decisions = Decisions.load(tmp_path / "disk")
    assert decisions.counts() == made.counts()
    assert sum(decisions.counts().values()) == len(embeddings)
    assert (decisions.rounds == 2).all()
    margins = decisions.scores - decisions.thresholds
    assert (margins[decisions.verified] >= 0).all()
    assert (margins[decisions.reasons == Reason.OUTLIER] < 0).all()
    assert (decisions.compared_with == decisions.identities)[decisions.verified].all()
    for histogram in calibration.histograms().values():
        edges = histogram["edges"]
        assert all(edges[0] <= mark <= edges[-1] for mark in histogram["marks"].values())
        assert all(len(counts) == len(edges) - 1 for counts in histogram["series"].values())


def test_held_out_faces_set_no_threshold_and_stay_frozen():
    embeddings, planting = noisy_set(CONE, 0.2)
    roles = planting.labels % 3
    held_out = roles != Role.TRAIN
    first = clean(embeddings, planting.labels, roles=roles)
    assert np.array_equal(first.decisions.identities % 3, roles)

    embeddings[held_out] = directions(np.random.default_rng(1), held_out.sum(), 48)
    assert clean(embeddings, planting.labels, roles=roles).calibration.metrics() == (
        first.calibration.metrics()
    )
    second = clean(
        embeddings, planting.labels, roles=roles, round_number=2, previous=first.decisions
    ).decisions
    assert np.array_equal(second.reasons, first.decisions.reasons)
    assert np.array_equal(second.rounds, np.where(held_out, 1, 2))


def test_a_held_out_person_is_removed_from_training_under_any_label():
    rng = np.random.default_rng(0)
    faces = photograph(rng, np.tile(directions(rng, 1), (16, 1)))
    embeddings, labels = with_background(rng, faces, np.repeat([0, 1, 2], [5, 10, 1]))
    roles = np.where(labels == 0, Role.TEST, Role.TRAIN)
    before, calibration = clean(embeddings, labels, roles=roles)
    after = remove_overlap(embeddings, before, roles, calibration.metrics())
    assert before.kept.all()
    assert np.array_equal(after.reasons == Reason.OVERLAP, np.isin(labels, [1, 2]))
    assert set(after.compared_with[5:16]) == {0}


def test_look_alikes_among_many_strangers_are_not_a_person_but_a_true_minority_is():
    rng = np.random.default_rng(0)
    family, person = directions(rng, 2)
    relatives = normalise(family + 0.6 * directions(rng, 8))
    centres = [relatives, directions(rng, 92), np.tile(person, (8, 1)), directions(rng, 92)]
    faces = photograph(rng, np.concatenate(centres))
    decisions, calibration = clean(*with_background(rng, faces, np.repeat([0, 1], 100)))
    assert np.median(faces[:8] @ faces[:8].T) > calibration.thresholds["neighbour"]
    assert np.flatnonzero(decisions.kept[:200]).tolist() == list(range(100, 108))

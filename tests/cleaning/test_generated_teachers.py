"""CAST on generated embeddings, where the teacher's quality and the truth can be chosen."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import DBSCAN
from sklearn.metrics import rand_score

from facewright.cleaning.calibration import calibration_note, overlap_thresholds
from facewright.cleaning.cap import cap_identities
from facewright.cleaning.cast import clean_embeddings
from facewright.cleaning.centres import Centres
from facewright.cleaning.config import CleanConfig, PaperConfig
from facewright.cleaning.decisions import Decisions, Reason
from facewright.cleaning.duplicates import drop_final_copies
from facewright.cleaning.overlap import remove_overlap
from facewright.cleaning.overrides import Overrides
from facewright.cleaning.split import Role
from facewright.demo.planting import Kind, plant
from facewright.errors import UserError
from facewright.similarity.vectors import normalise

# Dimensions, and the median cosines of strangers and of one person.
ARCFACE, CONE, WEAK = (512, 0.0, 0.6), (48, 0.84, 0.95), (32, 0.2, 0.62)
PAPER = CleanConfig(paper=PaperConfig())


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


@pytest.mark.parametrize("clustering", ["kmeans", "hierarchical"])
def test_other_clusterings_clean_too(clustering):
    embeddings, planting = noisy_set(CONE, 0.5)
    config = CleanConfig(clustering=clustering)
    decisions = clean_embeddings(embeddings, planting.labels, config).decisions
    score = planting.score(decisions.identities, decisions.kept)
    assert min(score.purity, score.retention) >= 0.98


def test_a_label_larger_than_its_clustered_sample_is_cleaned_whole():
    rng = np.random.default_rng(0)
    centres = np.concatenate([np.tile(directions(rng, 1), (2000, 1)), directions(rng, 1000)])
    faces = photograph(rng, centres)
    decisions = clean(*with_background(rng, faces, np.zeros(3000, np.int64))).decisions
    assert decisions.kept[:2000].mean() > 0.999
    assert not decisions.kept[2000:3000].any()


@pytest.mark.parametrize(("photos", "moves"), [(3, False), (40, True)])
def test_a_face_needs_more_to_move_to_a_small_identity(photos, moves):
    rng = np.random.default_rng(0)
    owner = photograph(rng, np.tile(directions(rng, 1), (photos, 1)))
    embeddings, labels = with_background(rng, owner, np.zeros(photos, np.int64))
    found = clean(embeddings, labels).calibration.thresholds
    centre = Centres.of(embeddings, labels, labels == 0, found["same_person"]).vectors[0]
    cosine = 1.05 * found["move"] / np.linalg.norm(centre)
    away = directions(rng, 1)[0]
    away = normalise(away - (away @ normalise(centre)) * normalise(centre))
    face = normalise(cosine * normalise(centre) + np.sqrt(1 - cosine**2) * away)
    decisions = clean(np.vstack([embeddings, face]), np.append(labels, 100)).decisions
    assert decisions.reasons[-1] == (Reason.MOVED if moves else Reason.OUTLIER)


def published_round(embeddings, labels, similarity):
    """Give each face's person, as a set of labels, by scikit-learn and SciPy; None if dropped."""
    kept = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        found = DBSCAN(1 - similarity, min_samples=3, metric="cosine").fit_predict(embeddings[rows])
        kept[rows] = found == np.bincount(found[found >= 0], minlength=1).argmax()
    names = np.unique(labels[kept])
    centres = normalise(np.array([embeddings[kept & (labels == name)].mean(0) for name in names]))
    people = connected_components(centres @ centres.T > 0.7)[1]
    return np.where(kept, people[np.searchsorted(names, labels).clip(max=len(names) - 1)], -1)


@pytest.mark.parametrize(("round_number", "similarity"), [(1, 0.5), (2, 0.55), (5, 0.6)])
def test_the_papers_recipe_matches_a_plain_implementation(round_number, similarity):
    embeddings, planting = noisy_set((512, 0.0, 0.7), 0.2)
    labels = np.append(planting.labels[:-2], [999, 999])
    decisions = clean_embeddings(embeddings, labels, PAPER, round_number=round_number).decisions
    expected = published_round(embeddings, labels, similarity)
    assert np.array_equal(decisions.kept, expected >= 0)
    assert rand_score(expected[decisions.kept], decisions.identities[decisions.kept]) == 1
    assert decisions.counts()["merged"] > 50


def test_the_papers_merges_chain_and_its_last_steps_use_its_cosines():
    rng = np.random.default_rng(0)
    first, last, aside = directions(rng, 3)
    last = normalise(first + 2.4 * last)
    near = normalise(first + 1.15 * aside)
    labels = np.repeat([0, 1, 2, 3, 4, 5], [30, 20, 25, 20, 20, 20])
    centres = np.array([first, normalise(first + last), last, near, near, first])
    faces = photograph(rng, centres[labels])
    faces[1] = photograph(rng, faces[:1], same=0.94)[0]
    embeddings, labels = with_background(rng, faces, labels)
    roles = np.where(labels == 5, Role.TEST, Role.TRAIN)
    decisions, calibration = clean_embeddings(embeddings, labels, PAPER, roles=roles)
    assert set(decisions.identities[decisions.kept & (labels < 3)]) == {0}
    assert not decisions.kept[np.isin(labels, [3, 4])].any()
    assert overlap_thresholds(calibration.metrics())[1:] == (0.7, np.inf)
    final = drop_final_copies(embeddings, None, decisions, PAPER, calibration.metrics())
    assert final.counts()["duplicate"] == np.sum(final.reasons[:2] == Reason.DUPLICATE) == 1


@pytest.mark.parametrize(
    ("teacher", "cosines", "message"),
    [
        (CONE, {}, r"100.0% of strangers' pairs \(median 0.8\d+\) reach similarity 0.5.*copies"),
        ((512, 0.0, 0.3), {}, "under a tenth of one person's pairs"),
        (CONE, {"similarity": [0.93], "duplicate": 0.999}, "nearest other scores 0.9.*delete 0.5"),
    ],
)
def test_the_papers_recipe_refuses_a_teacher_that_it_does_not_fit(teacher, cosines, message):
    embeddings, planting = noisy_set(teacher, 0.2)
    with pytest.raises(UserError, match=message):
        clean_embeddings(embeddings, planting.labels, CleanConfig(paper=cosines))


@pytest.mark.parametrize("people", [3, 5, 7])
def test_a_few_people_are_cleaned_under_an_unknown_recogniser_and_it_is_said(people):
    rng, labels = np.random.default_rng(0), np.arange(people).repeat(10)
    shown = np.append(labels, people + np.arange(people))
    embeddings = photograph(rng, directions(rng, 2 * people)[shown])
    decisions, calibration = clean(embeddings, shown % people, recogniser="unknown")
    assert np.array_equal(decisions.verified, shown < people)
    assert "rough" in calibration_note(calibration.metrics())


def test_two_people_under_an_unknown_recogniser_are_refused_with_a_way_out():
    rng, labels = np.random.default_rng(0), np.arange(2).repeat(10)
    with pytest.raises(UserError, match=r"found 2 people.*needs 3.*--models offline"):
        clean(photograph(rng, directions(rng, 2)[labels]), labels, recogniser="unknown")


def test_a_photo_relabelled_to_a_person_who_has_it_already_is_kept_once():
    rng = np.random.default_rng(0)
    faces = photograph(rng, np.tile(directions(rng, 1), (6, 1)))[[0, 1, 2, 3, 4, 5, 0, 1]]
    embeddings, labels = with_background(rng, faces, np.repeat([0, 100], [6, 2]))
    overrides = Overrides(relabel=np.array([6, 7]), new_labels=np.array([0, 0]))
    decisions = clean(embeddings, labels, overrides=overrides).decisions
    assert np.flatnonzero(decisions.reasons == Reason.DUPLICATE).tolist() == [0, 1]
    assert decisions.verified[2:8].all()


@pytest.mark.parametrize("config", [CleanConfig(), PAPER], ids=["derived", "paper"])
def test_a_persons_choices_hold_in_every_role_and_round(config):
    embeddings, planting = noisy_set(ARCFACE, 0.2)
    labels, roles = planting.labels, planting.owners[planting.labels] % 3
    free = clean_embeddings(embeddings, labels, config, roles=roles).decisions
    outliers, good, merged = (
        np.flatnonzero(free.reasons == of)[:30]
        for of in (Reason.OUTLIER, Reason.KEPT, Reason.MERGED)
    )
    copies = np.flatnonzero(planting.kinds >= Kind.EXACT_COPY)
    copies = np.setdiff1d(
        copies[free.kept[copies] | (free.reasons[copies] == Reason.DUPLICATE)], good
    )
    pairs = zip(labels[merged].tolist(), free.identities[merged].tolist(), strict=True)
    overrides = Overrides(
        keep=np.union1d(outliers, copies),
        drop=good,
        never_merge=frozenset(tuple(sorted(pair)) for pair in pairs),
    )
    options, decisions = {"roles": roles, "overrides": overrides}, None
    for _ in range(2):
        cast = clean_embeddings(embeddings, labels, config, previous=decisions, **options)
        decisions = cast.decisions
    final = drop_final_copies(embeddings, None, decisions, config, cast.calibration.metrics())
    assert len(set(roles[outliers])) == len(set(roles[merged])) == 3
    assert final.verified[overrides.keep].all()
    assert not final.kept[good].any()
    assert np.array_equal(final.identities[merged], labels[merged])
    assert Reason.AMBIGUOUS not in final.reasons
    originals = np.isin(planting.photos, planting.photos[copies])
    assert Reason.DUPLICATE not in final.reasons[originals]


def test_labels_kept_apart_do_not_merge_through_a_third():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [10, 30, 10])
    faces = photograph(rng, np.tile(directions(rng, 1), (50, 1)))
    overrides = Overrides(never_merge=frozenset({(0, 2)}))
    decisions = clean(*with_background(rng, faces, labels), overrides=overrides).decisions
    assert decisions.verified[:50].all()
    assert decisions.identities[0] != decisions.identities[49]
    assert len(set(decisions.identities[:50])) == 2


@given(st.integers(0, 999), st.integers(3, 12))
def test_the_cap_keeps_the_lowest_keys_and_every_chosen_face(seed, most):
    rng = np.random.default_rng(seed)
    labels, keys = rng.integers(0, 6, 80), rng.permutation(80)
    before = Decisions.undecided(labels, 1)
    reasons = [Reason.KEPT, Reason.MOVED, Reason.OUTLIER, Reason.KEPT_BY_PERSON]
    before.reasons[:] = rng.choice(reasons, 80)
    after = cap_identities(before, keys, most)
    for label in range(6):
        rows = np.flatnonzero((labels == label) & before.kept)
        chosen = [row for row in rows if before.by_person[row]]
        others = sorted(set(rows) - set(chosen), key=keys.__getitem__)
        assert set(rows[after.kept[rows]]) == {*chosen, *others[: max(most - len(chosen), 0)]}
    assert np.array_equal(after.reasons == Reason.CAPPED, before.kept & ~after.kept)
    assert cap_identities(before, keys, None) is before

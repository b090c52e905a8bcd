import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from facewright.deid.mask import blank_faces
from facewright.errors import UserError
from facewright.evaluation.rates import threshold_at
from facewright.privacy import linkage
from facewright.privacy.audit import audit_release
from facewright.privacy.config import AuditConfig
from facewright.privacy.figures import measure
from facewright.privacy.inspection import Inspection
from facewright.privacy.verdict import luck, rule
from facewright.similarity.blocks import cross_blocks
from facewright.similarity.vectors import normalise


def people_like(identities, seed, noise=0.3):
    """Embeddings that cluster by identity. Another seed gives other people."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(identities.max() + 1, 64))
    return normalise(centres[identities] + noise * rng.normal(size=(len(identities), 64)))


def judge(originals, released, identities, unseen_people=8):
    inspection = Inspection(released, released, np.ones(len(identities), bool))
    figures = measure(originals, inspection, identities, identities < unseen_people, 1e-3).figures
    return rule(figures, AuditConfig()), figures


FORTY = np.repeat(np.arange(40), 5)


@given(st.integers(0, 999), st.integers(6, 40), st.booleans())
def test_linkage_matches_brute_force_across_blocks(seed, faces, own_photo):
    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.arange(faces) % 5)
    # Small whole numbers give exact scores, and many ties.
    probes, originals = rng.integers(-3, 4, (2, faces, 6)).astype(np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(linkage, "cross_blocks", lambda a, b: cross_blocks(a, b, 7))
        found = linkage.link(probes, originals, identities, 0.1, own_photo)
    scores, same = probes @ originals.T, identities[:, None] == identities
    threshold = threshold_at(scores[~same], 0.1)
    for row in range(faces):
        mine = scores[row, same[row] & (own_photo | (np.arange(faces) != row))]
        stranger = scores[row, ~same[row]].max()
        expected = [(mine > threshold).mean(), mine.max() > stranger] if len(mine) else [np.nan] * 2
        np.testing.assert_allclose([found.matched[row], found.first[row]], np.float64(expected))
        assert found.nearest_stranger[row] == stranger


@pytest.mark.parametrize(("chance", "people"), [(1e-3, 40), (1 / 40, 8), (0.05, 4000), (1, 1)])
def test_luck_is_the_binomial_quantile(chance, people):
    assert luck(chance, people) == binom.ppf(0.999, people, chance) / people


def test_independent_new_people_pass_whatever_the_key():
    originals = people_like(FORTY, 0)
    rulings = [judge(originals, people_like(FORTY, key), FORTY)[0] for key in range(1, 31)]
    assert {ruling.verdict for ruling in rulings} == {"passed"}


def test_a_leak_among_unseen_people_fails_though_the_average_hides_it():
    identities = np.repeat(np.arange(400), 2)
    originals, released = people_like(identities, 0), people_like(identities, 1)
    released[:8] = normalise(released[:8] + originals[:8])
    ruling, figures = judge(originals, released, identities)
    assert figures["unseen_reidentification"] == pytest.approx(0.5)
    assert ruling.verdict == "failed"
    assert all("unseen" in reason for reason in ruling.reasons)


def test_a_much_photographed_person_counts_once():
    identities = np.concatenate([FORTY, np.zeros(200, int)])
    originals, released = people_like(identities, 0), people_like(identities, 1)
    released[identities == 0] = originals[identities == 0]
    _, figures = judge(originals, released, identities)
    assert figures["reidentification"] == pytest.approx(1 / 40, abs=0.005)


@pytest.mark.parametrize(("identities", "reasons"), [(FORTY, 1), (FORTY[:40], 2)])
def test_one_face_that_came_through_unchanged_fails_even_among_few(identities, reasons):
    originals, released = people_like(identities, 0), people_like(identities, 1)
    released[-1] = originals[-1]
    ruling, figures = judge(originals, released, identities)
    assert (ruling.verdict, figures["exposed_faces"], len(ruling.reasons)) == ("failed", 1, reasons)


def test_one_persons_video_frames_do_not_hide_a_barely_changed_face():
    identities = np.concatenate([np.zeros(100, int), FORTY])
    originals, released = people_like(identities, 0), people_like(identities, 1)
    originals[:100] = people_like(identities, 0, noise=0.02)[:100]
    released[-1] = normalise(originals[-1] + 0.2 * released[-1])
    ruling, figures = judge(originals, released, identities)
    assert (ruling.verdict, figures["exposed_faces"]) == ("failed", 1)


def test_giving_people_each_others_faces_fails():
    originals = people_like(FORTY, 0)
    ruling, _ = judge(originals, np.roll(originals, 5, axis=0), FORTY)
    assert ruling.verdict == "failed"
    assert all("another real person" in reason for reason in ruling.reasons)


@pytest.mark.parametrize(
    ("identities", "noise", "reason"),
    [
        (FORTY, 5, "matches only"),
        (np.arange(200), 0.3, "two photos"),
        (FORTY[:20], 0.3, "too few"),
        (FORTY[:1], 0.3, "too few"),
    ],
)
def test_a_judge_or_a_set_that_proves_nothing_is_inconclusive(identities, noise, reason):
    originals, released = people_like(identities, 0, noise), people_like(identities, 1)
    ruling, figures = judge(originals, released, identities, unseen_people=0)
    assert ruling.verdict == "inconclusive"
    assert reason in ruling.reasons[0]
    assert np.isfinite(list(figures.values())).all()


def test_few_pairs_raise_the_rate_to_the_smallest_they_support():
    identities = np.repeat(np.arange(10), 2)
    _, figures = judge(people_like(identities, 0), people_like(identities, 1), identities)
    assert figures["false_accept_rate"] == 1 / (20 * 18)


def audit_of(change, few, with_crops, pack):
    faces, embeddings = few
    candidate = with_crops(faces, change(faces.crops(np.arange(len(faces)))))
    unseen = faces.identities == faces.identities[0]
    return audit_release(faces, embeddings, candidate, unseen, pack, AuditConfig())


def test_an_unchanged_candidate_fails_in_any_row_order(few, with_crops, offline_pack):
    audit = audit_of(np.copy, few, with_crops, offline_pack)
    metrics = audit.metrics()
    assert audit.verdict == "failed"
    assert (metrics["exposed_faces"], metrics["rank1"], metrics["passed"]) == (48, 1, 0)
    assert metrics["reidentification"] >= metrics["original_tar"] > 0.9
    assert metrics["detection"] > 0.95
    assert metrics["blanked_reidentification"] < 0.3
    assert json.loads(json.dumps(audit.to_json(), allow_nan=False))["verdict"] == "failed"


def blurred(crops):
    return [cv2.GaussianBlur(crop, (0, 0), 2) for crop in crops]


def half_blanked(crops):
    return crops // 2 + blank_faces(crops) // 2


@pytest.mark.parametrize("change", [blurred, half_blanked])
def test_a_barely_changed_candidate_fails(change, few, with_crops, offline_pack):
    audit = audit_of(change, few, with_crops, offline_pack)
    assert audit.verdict == "failed"
    assert audit.metrics()["reidentification"] > audit.limits["reidentification"]


def test_a_candidate_without_faces_fails(few, with_crops, offline_pack):
    audit = audit_of(np.zeros_like, few, with_crops, offline_pack)
    assert audit.verdict == "failed"
    assert any("detector finds 0.0%" in reason for reason in audit.reasons)


def test_a_candidate_of_other_faces_is_refused(few, offline_pack):
    faces, embeddings = few
    unseen = np.zeros(len(faces), bool)
    for other in faces.select(np.arange(4)), faces.relabel(faces.identities + 1):
        with pytest.raises(UserError, match="other faces or identities"):
            audit_release(faces, embeddings, other, unseen, offline_pack, AuditConfig())

"""Leaks are planted in generated embeddings, and each limit must see its own."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import ortho_group

from facewright.privacy.config import AuditConfig
from facewright.privacy.hearing import Comparison
from facewright.privacy.judges import Judge
from facewright.privacy.known_pairs import known_pairs_curve
from facewright.privacy.shares import exactly
from facewright.privacy.verdict import Evidence, rule
from facewright.similarity.vectors import normalise

FORTY = np.repeat(np.arange(40), 5)
GUIDE = Judge("guide", "guide", Path(), "")
SCRATCH = Judge("scratch", "independent", Path(), "", trained_here=True)
ATTACKER = Judge("attacker", "attacker", Path(), "", trained_here=True)
LOOKS = {"filled": 0, "landmark_shift": 0.05, "pack_detection": 1, "hog_detection": 0.9}
LOOKS |= {"flicker": 1, "continuity": 0.9}


def people_like(identities, seed, noise=0.3):
    """Embeddings that cluster by identity. Another seed gives other people."""
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(identities.max() + 1, 64))
    return normalise(centres[identities] + noise * rng.normal(size=(len(identities), 64)))


def versions(identities=FORTY, key=1, noise=0.3):
    return {
        "original": people_like(identities, 0, noise),
        "released": people_like(identities, key),
        "blanked": people_like(identities, 999, noise=9),
    }


def leaking(seen, rows=slice(None), names=("released",)):
    for name in names:
        seen[name][rows] = normalise(seen[name][rows] + seen["original"][rows])
    return seen


def judge(by_guide=None, others=None, identities=FORTY, looks=(), curve=None, **settings):
    """The first eight people are unseen for the guide. Other judges see only unseen people."""
    compared = Comparison.of(by_guide or versions(identities), identities, 1e-3)
    hearings = [compared.hear(GUIDE), compared.hear(GUIDE, identities < 8)]
    for other, seen in ({SCRATCH: versions(identities)} if others is None else others).items():
        hearings.append(Comparison.of(seen, identities, 1e-3).hear(other, identities >= 0))
    figures = {"original": LOOKS, "released": LOOKS | dict(looks)}
    figures = {name: {k: exactly(v) for k, v in of.items()} for name, of in figures.items()}
    exposed = {"guide": compared.count_exposed(compared.own_scores)}
    evidence = Evidence(hearings, figures, exposed, known_pairs=curve)
    return rule(evidence, AuditConfig(**settings)), evidence


def test_independent_new_people_pass_whatever_the_key():
    seen = (versions(key=key) for key in range(1, 11))
    assert {judge(each, {SCRATCH: each})[0].verdict for each in seen} == {"passed"}


def test_a_leak_among_unseen_people_fails_though_the_average_hides_it():
    identities = np.repeat(np.arange(400), 2)
    ruling, evidence = judge(leaking(versions(identities), slice(8)), identities=identities)
    assert evidence.hearings[1].figures["released"]["reidentification"].value == pytest.approx(0.5)
    assert ruling.verdict == "failed"
    assert all("unseen" in reason for reason in ruling.faults)


@pytest.mark.parametrize("setting", ["max_reidentification", "max_rank1", "max_own_photo"])
def test_each_limit_on_a_leak_fails_it_alone(setting):
    lifted = {"max_reidentification": 1, "max_rank1": 1, "max_own_photo": 1}
    assert judge(leaking(versions()), **lifted)[0].verdict == "passed"
    del lifted[setting]
    assert judge(leaking(versions()), **lifted)[0].verdict == "failed"


@pytest.mark.parametrize(("other", "noise"), [(SCRATCH, 0.3), (ATTACKER, 0.3), (SCRATCH, 1.5)])
def test_a_leak_that_only_another_judge_sees_fails_even_if_that_judge_is_weak(other, noise):
    seen = versions(noise=noise)
    seen["released"] = seen["original"]
    ruling, evidence = judge(others={other: seen})
    assert (evidence.hearings[-1].original_tar < 0.5) == (noise > 1)
    assert ruling.verdict == "failed"
    assert all(f"judge {other.name}" in reason for reason in ruling.faults)


def test_what_a_blanked_face_gives_away_too_is_no_fault_but_never_passes():
    around = leaking(versions(), slice(100), ("released", "blanked"))
    ruling, _ = judge(others={SCRATCH: around})
    assert (ruling.verdict, len(ruling.doubts)) == ("inconclusive", 1)
    assert "hair" in ruling.doubts[0]
    assert judge(others={SCRATCH: leaking(around, slice(100, 200))})[0].verdict == "failed"


def test_a_much_photographed_person_counts_once():
    identities = np.concatenate([FORTY, np.zeros(200, int)])
    seen = versions(identities)
    seen["released"][identities == 0] = seen["original"][identities == 0]
    found = judge(seen, {}, identities)[1].hearings[0].figures["released"]["reidentification"]
    assert found.value == pytest.approx(1 / 40, abs=0.005)


@pytest.mark.parametrize("identities", [FORTY, FORTY[:40]])
def test_one_face_that_came_through_unchanged_fails_even_among_few(identities):
    seen = versions(identities)
    seen["released"][-1] = seen["original"][-1]
    ruling, evidence = judge(seen, identities=identities)
    assert (len(ruling.faults), evidence.exposed["guide"]) == (1, 1)


def test_one_persons_video_frames_do_not_hide_a_barely_changed_face():
    identities = np.concatenate([np.zeros(100, int), FORTY])
    seen = versions(identities)
    seen["original"][:100] = people_like(identities, 0, noise=0.02)[:100]
    seen["released"][-1] = normalise(seen["original"][-1] + 0.2 * seen["released"][-1])
    ruling, evidence = judge(seen, identities=identities)
    assert (ruling.verdict, evidence.exposed["guide"]) == ("failed", 1)


def test_giving_people_each_others_faces_fails():
    seen = versions()
    ruling, _ = judge(seen | {"released": np.roll(seen["original"], 5, axis=0)})
    assert ruling.verdict == "failed"
    assert all("another real person" in reason for reason in ruling.faults)


@pytest.mark.parametrize(
    ("others", "reason"),
    [
        ({}, "No independent"),
        ({ATTACKER: versions()}, "No independent"),
        ({SCRATCH: versions(noise=5)}, "scratch matches only"),
    ],
)
def test_without_an_able_independent_judge_nothing_passes(others, reason):
    ruling, _ = judge(others=others)
    assert (ruling.verdict, len(ruling.doubts)) == ("inconclusive", 1)
    assert reason in ruling.doubts[0]


def test_one_able_independent_judge_is_enough():
    named = Judge("arcface", "independent", Path(), "")
    assert judge(others={SCRATCH: versions(noise=5), named: versions()})[0].verdict == "passed"


@pytest.mark.parametrize("identities", [np.arange(200), FORTY[:20], FORTY[:2], FORTY[:1]])
def test_too_few_people_with_two_photos_prove_nothing(identities):
    ruling, evidence = judge(identities=identities)
    assert ruling.verdict == "inconclusive"
    assert "too few" in ruling.doubts[0]
    figures = [x for h in evidence.hearings for of in h.figures.values() for x in of.values()]
    assert np.isfinite([(x.value, x.low, x.high) for x in figures]).all()


def test_few_pairs_raise_the_rate_to_the_smallest_they_support():
    _, evidence = judge(identities=np.repeat(np.arange(10), 2))
    assert evidence.hearings[0].false_accept_rate == 1 / (20 * 18)


@pytest.mark.parametrize(
    ("looks", "settings", "named"),
    [
        ({"filled": 0.3}, {}, "max_filled"),
        ({"pack_detection": 0.9}, {}, "pack_detection"),
        ({"hog_detection": 0.8}, {}, "hog_detection"),
        ({"landmark_shift": 0.3}, {}, "max_landmark_shift"),
        ({}, {"max_flicker": 0.5}, "max_flicker"),
        ({}, {"min_continuity": 0.95}, "min_continuity"),
        ({}, {"max_frechet": 0.1}, "max_frechet"),
    ],
)
def test_each_limit_on_quality_can_fail(looks, settings, named):
    (fault,) = judge(looks=looks, **settings)[0].faults
    assert named in fault


def test_a_release_whose_people_do_not_stay_themselves_fails_a_limit_on_verification():
    assert judge(min_verification=0.9)[0].verdict == "passed"
    unlinked = versions() | {"released": people_like(FORTY, 1, noise=9)}
    assert judge(unlinked, min_verification=0.9)[0].verdict == "failed"


def test_known_pairs_undo_a_rotation_but_not_independent_identities():
    identities = np.repeat(np.arange(300), 2)
    seen = versions(identities)
    rotated = seen | {
        "released": np.float32(seen["original"] @ ortho_group.rvs(64, random_state=0))
    }
    keyed, curve = (
        known_pairs_curve(x, identities, identities < 100, 1e-3) for x in (seen, rotated)
    )
    assert list(curve) == [8, 16, 32, 64, 128, 256, 400]
    assert curve[8].value < 0.2 < 0.95 < curve[128].value
    assert max(found.value for found in keyed.values()) < 0.02
    assert judge(curve=curve, known_pairs=128)[0].verdict == "failed"
    for ruling, _ in judge(curve=curve), judge(curve=keyed):
        assert ruling.verdict == "inconclusive"
        assert "pseudonymisation" in ruling.doubts[0]

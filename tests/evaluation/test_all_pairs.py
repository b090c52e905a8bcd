import json
import tracemalloc
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_curve

from facewright.attributes.fruits import paper_subsets
from facewright.errors import UserError
from facewright.evaluation import scoring, tally
from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.bootstrap import identity_draws, resampled_fnmr
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.result import ABSENT, TOO_FEW, Estimate, Result
from facewright.similarity.vectors import normalise

QUICK = EvaluateConfig(resamples=100, min_group_people=2)
# Unit vectors whose products are exact and often tied, and the vector of a missing face.
VECTORS = np.array(
    [[0, 0, 0, 0], *np.eye(4), *(np.array(list(np.ndindex(2, 2, 2, 2))) - 0.5)], np.float32
)
AGES = {"5": [5], "15.5": [15], "20-29": range(20, 30), "39": [39], "70+": range(70, 200)}
VALUES = {
    "age": list(AGES),
    "race": ["black", "east asian"],
    "gender": ["female", "male"],
    "scenario": ["controlled", "wild"],
    "mask": ["yes", "no"],
}


def both(attribute, *values):
    return lambda a, b: {a[attribute], b[attribute]} == set(values)


def apart(years):
    def rule(a, b):
        ages = [AGES.get(face["age"]) for face in (a, b)]
        return all(ages) and all(abs(x - y) >= years for x in ages[0] for y in ages[1])

    return rule


RULES = {
    "all": lambda a, b: True,
    "cross_age_10": apart(10),
    "cross_age_20": apart(20),
    "controlled": both("scenario", "controlled"),
    "wild": both("scenario", "wild"),
    "cross_scene": both("scenario", "controlled", "wild"),
    "masked": both("mask", "yes", "no"),
    "race_black": both("race", "black"),
    "race_east_asian": both("race", "east asian"),
    "gender_female": both("gender", "female"),
    "gender_male": both("gender", "male"),
}


def draw_attributes(faces, seed):
    random = np.random.default_rng(seed)
    columns = {name: random.choice([*of * 3, None], faces) for name, of in VALUES.items()}
    return pa.table({name: pa.array(column, pa.string()) for name, column in columns.items()})


def every_pair(embeddings, identities):
    first, second = np.triu_indices(len(identities), 1)
    scores = (embeddings @ embeddings.T)[first, second]
    found = embeddings.any(axis=1)
    scores[~(found[first] & found[second])] = -np.inf
    return scores, identities[first], identities[second]


def members(attributes, name):
    return np.array([RULES[name](*pair) for pair in combinations(attributes.to_pylist(), 2)], bool)


def threshold(impostor, rate):
    return min(t for t in [-np.inf, *np.unique(impostor)] if np.mean(impostor > t) <= rate)


def values(result, prefix="fnmr_at_fmr"):
    return {rate: estimate.value for rate, estimate in result.under(prefix).items()}


@given(
    st.integers(0, 70).flatmap(
        lambda n: st.lists(
            st.tuples(st.integers(0, 20), st.integers(-2, 5)), min_size=n, max_size=n
        )
    ),
    st.integers(8, 64),
    st.sampled_from([0, 10**6]),
)
def test_every_figure_matches_brute_force_with_ties_and_failed_faces(faces, block, unpiloted):
    vectors, identities = np.array(faces, np.int64).reshape(-1, 2).T
    attributes = draw_attributes(len(faces), block)
    with (
        patch.object(scoring, "_BLOCK", block),
        patch.object(tally, "_SCORES_PER_SORT", 1),
        # So small a sample often guesses too high a floor.
        patch.multiple(tally, _PAIRS_WITHOUT_PILOT=unpiloted, _PILOT_FACES=4),
    ):
        result = all_pairs(VECTORS[vectors], identities, QUICK, paper_subsets(attributes))
    scores, first, second = every_pair(VECTORS[vectors], identities)
    shared = {
        key: threshold(scores[first != second], float(key))
        for key in ("1e-1", "1e-2", "1e-3")
        if np.sum(first != second) * float(key) >= 1
    }
    assert result.figures["failed_faces"] == np.sum(vectors == 0)
    assert values(result) == values(result, "subsets/all/fnmr_at_fmr")
    for name in RULES:
        at, inside = f"subsets/{name}", members(attributes, name)
        if f"{at}/genuine_pairs" not in result.figures:
            assert not inside.any()
            continue
        genuine, impostor = scores[inside & (first == second)], scores[inside & (first != second)]
        own = {x: threshold(impostor, float(x)) for x in shared if len(impostor) * float(x) >= 1}
        assert result.figures[f"{at}/genuine_pairs"] == len(genuine)
        assert result.figures[f"{at}/impostor_pairs"] == len(impostor)
        assert values(result, f"{at}/fnmr_at_fmr") == {
            rate: np.mean(genuine <= t) for rate, t in own.items() if len(genuine)
        }
        x, y = result.curves.get("det" if name == "all" else f"det/{name}", ([], []))
        assert y == [np.mean(genuine <= threshold(impostor, rate)) for rate in x]
        if name.startswith(("race", "gender")):
            assert values(result, f"{at}/fnmr_at_global") == {
                rate: np.mean(genuine <= t) for rate, t in shared.items() if len(genuine)
            }
            assert values(result, f"{at}/fmr_at_global") == {
                rate: np.mean(impostor > t) for rate, t in shared.items() if len(impostor)
            }
            for rate, t in own.items():
                assert result.figures[f"{at}/fmr_at_own/{rate}"] == np.mean(impostor > t)
    for found in result.estimates.values():
        assert found in (TOO_FEW, ABSENT) or 0 <= found.low <= found.value <= found.high
    assert json.loads(json.dumps(result.to_json(), allow_nan=False)) == result.to_json()


def test_real_faces_match_scikit_learn(orl_faces, orl_embeddings):
    with patch.object(tally, "_PAIRS_WITHOUT_PILOT", 0):
        result = all_pairs(orl_embeddings, orl_faces.identities, QUICK)
    scores, first, second = every_pair(orl_embeddings, orl_faces.identities)
    fmr, tar, _ = roc_curve(first == second, scores, drop_intermediate=False)
    expected = {f"1e-{power}": 1 - tar[fmr <= 1 / 10**power].max() for power in (1, 2, 3, 4)}
    assert values(result) == pytest.approx(expected)
    assert result.estimates["fnmr_at_fmr/1e-5"] == TOO_FEW


@pytest.mark.parametrize("identities", [[], [7], [7] * 20, range(20), [1, 1, 2]])
def test_too_few_pairs_of_either_kind_give_no_rates(identities, tmp_path):
    identities = np.array(identities, np.int64)
    result = all_pairs(VECTORS[1 : len(identities) + 1], identities, QUICK)
    assert (set(result.estimates.values()), result.curves) == ({TOO_FEW, ABSENT}, {})
    result.save(tmp_path / "result")
    assert Result.load(tmp_path / "result") == result


def test_a_subset_without_labels_is_absent():
    attributes = pa.table({"scenario": ["wild"] * 20, "age": pa.nulls(20, pa.string())})
    found = all_pairs(VECTORS[1:], np.arange(20) // 2, QUICK, paper_subsets(attributes)).estimates
    absent = ("cross_age_10", "cross_age_20", "masked", "synthetic_masked", "race", "gender")
    assert {name for name, why in found.items() if why == ABSENT} == {
        *(f"subsets/{name}" for name in absent),
        *("fairness/race", "fairness/gender"),
    }
    assert found["subsets/controlled/fnmr_at_fmr/1e-1"] == TOO_FEW


@pytest.mark.parametrize("value", [0, 0.5, np.nan, np.inf])
def test_a_model_that_gives_everyone_one_vector_matches_nobody(value):
    result = all_pairs(np.full((300, 4), value, np.float32), np.arange(300) // 5, QUICK)
    assert set(values(result).values()) == {1.0}
    assert all(found.low > 0.9 for found in result.under("fnmr_at_fmr").values())


def test_identities_of_another_length_are_refused():
    with pytest.raises(ValueError, match="an identity per embedding"):
        all_pairs(VECTORS, np.arange(3), QUICK)


def test_more_genuine_pairs_than_fit_in_memory_are_refused():
    with pytest.raises(UserError, match="largest has 20,000 faces"):
        all_pairs(np.ones((20_000, 2), np.float32), np.zeros(20_000, np.int64), QUICK)


@pytest.mark.parametrize(("faces", "tolerance"), [(85, 1e-6), (500, 0.02)])
def test_replicates_match_a_bootstrap_of_every_pair(simulate, faces, tolerance):
    identities, attributes = np.arange(faces) // 5, draw_attributes(faces, 0)
    embeddings = simulate(identities, 1.0)
    with patch.object(tally, "_PAIRS_WITHOUT_PILOT", 10_000):
        result = all_pairs(embeddings, identities, QUICK, paper_subsets(attributes))
    scores, first, second = every_pair(embeddings, identities)
    same, group = first == second, members(attributes, "gender_male")
    order = np.argsort(-scores)

    for index, drawn in enumerate(identity_draws(faces // 5, 4, result.data)):
        copies = np.where(same, drawn[first], drawn[first] * drawn[second])
        for rate in ("1e-1", "1e-2"):
            shared, own = (
                scores[order][np.argmax(weights.cumsum() > float(rate) * weights.sum())]
                for weights in ((copies * ~same)[order], (copies * (~same & group))[order])
            )
            for name, errors, among in (
                ("all/fnmr_at_fmr", scores <= shared, same),
                ("gender_male/fnmr_at_fmr", scores <= own, same & group),
                ("gender_male/fnmr_at_global", scores <= shared, same & group),
                ("gender_male/fmr_at_global", scores > shared, ~same & group),
            ):
                got = result.estimates[f"subsets/{name}/{rate}"].replicates[index]
                assert got == pytest.approx(
                    np.average(errors, weights=copies * among), abs=tolerance
                )


def test_weighing_people_equally_matches_a_bootstrap_of_every_pair(simulate):
    identities = np.repeat(np.arange(12), np.arange(12) + 1)
    embeddings = simulate(identities, 1.0)
    pairs = scoring.score_pairs(embeddings, identities)
    weights = np.divide(
        pairs.pairs_per_person > 0, np.maximum(pairs.pairs_per_person, 1), dtype="f"
    )
    scores, first, second = every_pair(embeddings, identities)
    resampled = resampled_fnmr(pairs, [0.1], weights, resamples=4, seed=3)
    for got, drawn in zip(resampled, identity_draws(12, 4, "3"), strict=True):
        copies = drawn[first] * np.where(first == second, weights[first], drawn[second])
        fmr, tar, _ = roc_curve(
            first == second, scores, sample_weight=copies, drop_intermediate=False
        )
        assert got == pytest.approx([1 - tar[fmr <= 0.1].max()], abs=1e-6)


def test_saved_results_on_the_same_data_subtract_in_pairs(simulate, tmp_path):
    identities = np.arange(400) // 5
    embeddings = simulate(identities, 0.9)
    rounded = (embeddings * 16).round() / 16
    for name, vectors, ids in (("a", embeddings, identities), ("b", rounded, -7 * identities)):
        result = all_pairs(vectors, ids, QUICK)
        result.save(tmp_path / name)
        assert Result.load(tmp_path / name) == result
    a, b = (Result.load(tmp_path / name) for name in "ab")
    first, second = (result.estimates["fnmr_at_fmr/1e-2"].replicates for result in (a, b))
    assert a.data == b.data != all_pairs(embeddings, identities // 2, QUICK).data
    assert 0 < np.std(first - second) < np.std(first) / 2


def test_intervals_cover_the_rate_of_the_population(simulate):
    population, sample = np.arange(6000) // 3, np.arange(160) // 8
    truth = values(all_pairs(simulate(population, 0.8), population, QUICK))["1e-2"]
    results = (all_pairs(simulate(sample, 0.8), sample, QUICK) for _ in range(60))
    draws = [result.estimates["fnmr_at_fmr/1e-2"] for result in results]
    assert np.mean([draw.low <= truth <= draw.high for draw in draws]) >= 0.88
    assert np.mean([draw.high - draw.low for draw in draws]) < 0.4


def test_a_clean_score_on_few_faces_is_not_called_certain(simulate):
    identities = np.arange(40) // 8
    found = all_pairs(simulate(identities, 0.01), identities, QUICK).estimates["fnmr_at_fmr/1e-2"]
    assert (found.value, found.high > 0.05) == (0, True)


def by_race(simulate, noises, people):
    """Score groups of so many people, each with its own noise."""
    identities = np.arange(6 * sum(people)) // 6
    race = np.repeat(np.arange(len(people)), people)[identities]
    embeddings = np.choose(race[:, None], [simulate(identities, noise) for noise in noises])
    attributes = pa.table({"race": np.array(["black", "white", "indian"])[race]})
    return all_pairs(
        embeddings, identities, EvaluateConfig(resamples=200), paper_subsets(attributes)
    )


@pytest.mark.parametrize(
    ("which", "figure"), [("own", "fnmr_at_fmr"), ("global", "fnmr_at_global")]
)
def test_ser_and_deviation_leave_out_a_tiny_group_and_say_so(simulate, which, figure):
    result = by_race(simulate, [0.7, 1.4, 5], [60, 60, 4])
    best, worst = (values(result, f"subsets/race_{x}/{figure}")["1e-2"] for x in ("black", "white"))
    ser, std = (result.estimates[f"fairness/race/{x}_at_{which}/1e-2"] for x in ("ser", "std"))
    assert (ser.value, std.value) == pytest.approx((worst / best, (worst - best) / 2))
    assert (ser.low > 1, std.low > 0) == (True, True)
    assert result.figures["fairness/race/groups_too_small"] == 1
    assert isinstance(result.estimates[f"subsets/race_indian/{figure}/1e-2"], Estimate)


def test_equal_groups_are_not_called_unequal(simulate):
    results = [by_race(simulate, [1, 1, 1], [20, 20, 20]).estimates for _ in range(10)]
    assert sum(found["fairness/race/ser_at_own/1e-2"].low == 1 for found in results) >= 9
    assert sum(found["fairness/race/std_at_own/1e-2"].low == 0 for found in results) >= 9


def test_a_group_without_errors_gives_a_deviation_but_no_ratio(simulate):
    found = by_race(simulate, [0.01, 1.4], [20, 20]).estimates
    assert found["fairness/race/ser_at_own/1e-2"] == TOO_FEW
    assert found["fairness/race/std_at_own/1e-2"].low > 0
    clean = by_race(simulate, [0.01, 0.01], [20, 20]).estimates["fairness/race/std_at_own/1e-2"]
    assert (clean.value, clean.high > 0) == (0, True)


def test_synthetic_masks_pair_every_second_face_with_the_bare_ones(simulate):
    identities = np.arange(120) // 6
    embeddings, masked = simulate(identities, 0.5), simulate(identities, 0.5)[1::2]
    really = np.arange(120) < 9
    subsets = paper_subsets(pa.table({"mask": np.where(really, "yes", "no")}))
    result = all_pairs(embeddings, identities, QUICK, subsets, masked=masked)
    left, right = ~really[1::2], ~really[::2]
    scores = masked[left] @ embeddings[::2][right].T
    same = identities[1::2][left, None] == identities[::2][right]
    expected = np.mean(scores[same] <= threshold(scores[~same], 0.1))
    assert values(result, "subsets/synthetic_masked/fnmr_at_fmr")["1e-1"] == expected
    assert values(result) == values(all_pairs(embeddings, identities, QUICK))


def test_memory_stays_far_below_the_score_matrix(simulate):
    identities = np.arange(16_000) // 4
    embeddings = simulate(identities, 1.0)
    tracemalloc.start()
    all_pairs(embeddings, identities, QUICK)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * len(identities) ** 2 / 6


def test_a_group_with_many_false_matches_has_them_in_its_resamples(simulate):
    identities = np.arange(600) // 3
    alike = identities < 60
    embeddings = normalise(simulate(identities, 1.0) + 0.2 * alike[:, None])
    subsets = paper_subsets(pa.table({"race": np.where(alike, "indian", "white")}))
    with patch.object(tally, "_PAIRS_WITHOUT_PILOT", 0):
        result = all_pairs(embeddings, identities, QUICK, subsets)
    found = result.estimates["subsets/race_indian/fmr_at_global/1e-1"]
    assert found.value > 0.3
    assert np.mean(found.replicates) == pytest.approx(found.value, rel=0.1)


def test_a_rate_with_too_many_false_matches_to_hold_is_not_said_to_have_too_few(simulate):
    with patch.object(tally, "_MOST_HIGHEST", 1000):
        found = by_race(simulate, [1, 1.4], [20, 20]).estimates
    assert "fairness/race/std_at_global/1e-1" not in found
    for name in ("std_at_own/1e-1", "std_at_global/1e-2"):
        assert isinstance(found[f"fairness/race/{name}"], Estimate)

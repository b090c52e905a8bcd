from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.evaluation import trials
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.identification import RANKS, identify, search
from facewright.evaluation.result import TOO_FEW
from facewright.evaluation.trials import Resampling, verify

CONFIG = EvaluateConfig(resamples=100)
SEEDS = st.integers(0, 2**32)


def tied_scores(random, shape):
    return random.choice(np.float32([-np.inf, 0, 0.2, 0.4, 0.6, 0.8, 1]), shape)


def brute_force(genuine, impostors, rate):
    """The best share of genuine scores over a threshold that keeps the rate."""
    most = Fraction(rate) * len(impostors)
    kept = [x for x in {*impostors, *genuine} if sum(other > x for other in impostors) <= most]
    return max(np.mean([score > x for score in genuine]) for x in kept)


@given(SEEDS, st.sampled_from([0, 1, 9, 10, 25, 99, 130]), st.sampled_from([0, 0.2, 1]))
def test_tar_equals_brute_force_in_the_set_and_in_its_resamples(seed, count, share):
    random = np.random.default_rng(seed)
    scores, same = tied_scores(random, count), random.random(count) < share
    scores[~same & (random.random(count) < 0.9)] -= 0.5
    pairs, by = random.integers(12, size=(2, count)), Resampling(np.arange(12), "1f", CONFIG)
    found = verify(scores, pairs, same, by, 3)
    assert found.figures["failed_pairs"] == np.isinf(scores).sum()
    for rate in ("1e-1", "1e-2", "1e-3"):
        estimate = found.estimates[f"tar_at_far/{rate}"]
        if not same.any() or Fraction(rate) * (~same).sum() < 1:
            assert estimate == TOO_FEW
            continue
        assert estimate.value == brute_force(scores[same], scores[~same], rate)
        assert estimate.low <= estimate.value <= estimate.high
        assert np.mean(scores[~same] > found.figures[f"threshold/{rate}"]) <= float(rate)
        drawn = next(by.draws())[pairs]
        genuine = np.repeat(scores[same], drawn[0, same])
        impostors = np.repeat(scores[~same], drawn.prod(axis=0)[~same])
        if len(genuine) and len(impostors):
            assert estimate.replicates[0] == pytest.approx(brute_force(genuine, impostors, rate))
    for rate, tar in zip(*found.curves.get("roc", ([], [])), strict=True):
        assert tar == brute_force(scores[same], scores[~same], f"{rate:.15f}")


def test_thinning_the_impostors_barely_moves_an_interval(monkeypatch):
    random = np.random.default_rng(0)
    pairs, same = random.integers(300, size=(2, 100_000)), np.arange(100_000) < 1500
    scores = np.float32(random.normal(3.0 * same + random.normal(0, 0.4, 300)[pairs[0]]))
    by = Resampling(np.arange(300), "1f", CONFIG)
    thinned = verify(scores, pairs, same, by, 0).estimates
    monkeypatch.setattr(trials, "_TIER", len(scores))
    for name, whole in verify(scores, pairs, same, by, 0).estimates.items():
        assert thinned[name].replicates.std() == pytest.approx(whole.replicates.std(), rel=0.15)
        assert np.corrcoef(thinned[name].replicates, whole.replicates)[0, 1] > 0.85


@given(SEEDS, st.sampled_from([0, 3, 60]), st.sampled_from([1, 4, 30]))
def test_ranks_and_tpir_equal_brute_force(seed, count, size):
    random = np.random.default_rng(seed)
    people = np.r_[np.arange(2 * size), random.integers(2 * size + 1, size=count)]
    probes, galleries = 2 * size + np.arange(count), np.arange(2 * size).reshape(2, size)
    table = tied_scores(random, (len(people),) * 2) + np.float32(0.6) * (people[:, None] == people)
    searches = [search(lambda a, b: table[np.ix_(a, b)], probes, x, people) for x in galleries]
    found = identify(searches, Resampling(people, "1f", CONFIG)).estimates

    expected = {name: [] for name in found}
    for gallery in galleries:
        ranks, hits, strangers = [], [], []
        for probe in probes:
            if people[probe] not in gallery:
                strangers.append(table[gallery, probe].max())
                continue
            mate = table[people[probe], probe]
            ranks.append(sum(table[gallery, probe] >= mate) if mate > -np.inf else np.inf)
            hits.append(mate if ranks[-1] == 1 else -np.inf)
        for rank in RANKS if ranks else ():
            expected[f"rank/{rank}"].append(np.mean(np.array(ranks) <= rank))
        if hits and len(strangers) >= 10:
            expected["tpir_at_fpir/1e-1"].append(brute_force(hits, strangers, "1e-1"))
    for name, shares in expected.items():
        if len(shares) == 2:
            assert found[name].value == pytest.approx(np.mean(shares))
        else:
            assert found[name] == TOO_FEW

import numpy as np
import pytest
from pydantic import ValidationError

from facewright.evaluation.result import Estimate, Result
from facewright.lineage.rules import apply_rules
from facewright.reports.comparison import Entrant
from facewright.workspace.gate_config import GateConfig


def objections(candidate, rival, first=False, **settings):
    checks = apply_rules(candidate, rival, GateConfig(**settings), not first)
    return {(check.rule, check.result) for check in checks if check.result != "passed"}


ACCURACY, FAIRNESS, TRACK = (((rule, "failed")) for rule in ("accuracy", "fairness", "track"))
UNSURE = ("accuracy", "warning")


@pytest.mark.parametrize(
    ("noise", "options", "settings", "expected"),
    [
        (0.7, {}, {}, set()),
        (0.9, {}, {}, {ACCURACY, UNSURE}),
        (0.9, {}, {"accuracy": "no_worse", "tolerance": 0.5}, set()),
        (0.9, {}, {"first": True}, {UNSURE}),
        (1.1, {}, {"first": True}, {ACCURACY, FAIRNESS}),
        (
            1.1,
            {},
            {"first": True, "tolerance": 1, "fairness": "skip"},
            {ACCURACY, ("fairness", "not checked")},
        ),
        ([0.2, 1.2], {}, {}, {FAIRNESS}),
        (0.7, {"ms": 101}, {"track": 100}, {TRACK}),
        (0.7, {"ms": None}, {}, {TRACK}),
        (0.7, {"ms": None}, {"track": None}, {("track", "not checked")}),
        (0.7, {"world": 1}, {}, {ACCURACY, ("fairness", "not checked")}),
        (0.7, {}, {"fmr": 1e-6}, {ACCURACY, ("fairness", "not checked")}),
        ([0.5, 0.8], {}, {"max_ser": 1.5}, {FAIRNESS}),
        (0.7, {}, {"max_ser": 5}, set()),
    ],
)
def test_each_rule_objects_to_its_own_fault(entrant, noise, options, settings, expected):
    assert objections(entrant("new", noise, **options), entrant("old", 0.9), **settings) == expected


def test_fairness_without_labels_is_never_reported_as_passed(entrant):
    pair = entrant("new", 0.7, groups=False), entrant("old", 0.9, groups=False)
    assert objections(*pair) == {("fairness", "not checked")}
    assert objections(*pair, fairness="required") == {FAIRNESS}
    assert FAIRNESS in objections(*pair, max_ser=5)


def test_groups_of_three_people_clear_no_model(entrant):
    pair = entrant("new", 0.3, people=6), entrant("old", 0.9, people=6)
    assert ("fairness", "not checked") in objections(*pair)


def test_a_loss_that_a_small_set_cannot_prove_is_still_noticed(entrant):
    pair = (entrant("", x, people=4, seed=x > 0.9, groups=False) for x in (0.95, 0.9))
    new, pack = pair
    assert ACCURACY not in objections(new, pack, first=True, tolerance=1)
    assert ACCURACY in objections(new, pack, first=True)


def test_a_loss_on_a_second_test_set_refuses_a_winner(entrant):
    new, old = entrant("new", 0.7), entrant("old", 0.9)
    new.results["lobby"] = entrant("", 1.1, world=1, groups=False).results["held_out"]
    old.results["lobby"] = entrant("", 0.9, world=1, groups=False).results["held_out"]
    assert objections(new, old) == {ACCURACY}


def test_the_fmr_is_a_power_of_ten():
    with pytest.raises(ValidationError, match="powers of ten"):
        GateConfig(fmr=0.002)


def test_a_group_of_a_pair_list_is_judged_by_its_accuracy():
    def rfw(overall, african):
        spread = np.linspace(-0.01, 0.01, 200, dtype=np.float32)
        values = {"accuracy": overall, "subsets/African/accuracy": african}
        found = {k: Estimate(x, x - 0.01, x + 0.01, 50, x + x * spread) for k, x in values.items()}
        return Entrant("", "", {"rfw": Result("pairs", "ab", 0.95, found)})

    assert objections(rfw(0.95, 0.8), rfw(0.9, 0.85)) == {TRACK, FAIRNESS}
    assert objections(rfw(0.95, 0.9), rfw(0.9, 0.85)) == {TRACK}

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from facewright.cli.main import app
from facewright.errors import UserError
from facewright.evaluation.result import Curve, Estimate, Result
from facewright.reports.comparison import Entrant, change, comparison_json, sections
from facewright.reports.comparison_page import render_comparison
from facewright.reports.comparison_text import answer_lines, difference_rows

FNMR = "fnmr_at_fmr/1e-2"


def only(entrant):
    return entrant.results["held_out"]


def brute_fnmr(embeddings, people):
    left, right = np.triu_indices(len(people), 1)
    scores, same = (embeddings @ embeddings.T)[left, right], people[left] == people[right]
    impostors = np.sort(scores[~same])[::-1]
    return np.mean(scores[same] <= impostors[len(impostors) // 100])


def test_pairing_finds_a_gain_that_the_separate_intervals_hide(entrant, simulate):
    old, new = only(entrant("a", 0.9)), only(entrant("b", 0.84, resamples=100))
    found = change(old, new, FNMR)
    expected = brute_fnmr(*simulate(0.84, 60, 0, 0)) - brute_fnmr(*simulate(0.9, 60, 0, 0))
    assert found.value == pytest.approx(expected)
    assert new.estimates[FNMR].high > old.estimates[FNMR].value
    assert (found.verdict, change(new, old, FNMR).verdict) == ("better", "worse")


def test_equally_good_models_are_seldom_told_apart(entrant):
    def result(world, seed):
        return only(entrant("", 0.9, people=20, world=world, seed=seed, groups=False))

    verdicts = [change(result(x, 0), result(x, 1), FNMR).verdict for x in range(40)]
    assert verdicts.count("no clear difference") >= 36


def test_two_clean_scores_are_not_called_certainly_equal(entrant):
    old, new = (only(entrant("", 0.1, people=8, seed=seed)) for seed in (0, 1))
    found = change(old, new, FNMR)
    assert found.value == 0
    assert found.low < -0.02 < 0.02 < found.high


def test_results_on_other_data_are_shown_but_never_subtracted(entrant):
    entrants = [entrant("a", 0.9), entrant("b", 0.5, world=1), entrant("c", 0.5)]
    found = comparison_json(entrants)["test_sets"]["held_out"]
    assert (list(found["differences"]), found["unpaired"]) == (["c"], ["b"])
    assert [x for x, _ in answer_lines(entrants)][:2] == ["Not paired", "Better"]


def test_the_answer_names_who_gains_and_who_loses(entrant):
    lines = dict(answer_lines([entrant("a", [0.9, 0.9]), entrant("b", [0.5, 1.4])]))
    assert lines["For whom"] == "better for gender: female; worse for gender: male"


def test_a_higher_tar_is_better_and_equal_data_meet_under_any_name():
    def ijb(name, test_set, tar):
        spread = np.linspace(-0.01, 0.01, 100, dtype=np.float32) * tar
        estimates = {"tar_at_far/1e-4": Estimate(tar, tar - 0.01, tar + 0.01, 50, tar + spread)}
        curves = {"roc": Curve([1e-4, 1e-2], [tar, 1]), "cmc": Curve([1, 5], [tar, 1])}
        counts = {"people": 50, "genuine_pairs": 100, "impostor_pairs": 10_000}
        return Entrant(name, "", {test_set: Result("ijb", "ab", 0.95, estimates, counts, curves)})

    entrants = [ijb("old", "ijbc", 0.8), ijb("<b>$new$", "ijb", 0.9)]
    (section,) = sections(entrants)
    assert section.change("<b>$new$", section.headline).verdict == "better"
    page = render_comparison(entrants, None)
    assert "<b>$new$" not in page
    assert 'alt="ROC curve"' in page
    assert 'alt="CMC curve"' in page


def test_only_the_settings_that_differ_are_listed_and_code_takes_one_row():
    old = {"train.steps": "2", "rounds": "3", "pins.code.train": "a", "pins.code.split": "a"}
    new = {
        "train.steps": "9",
        "rounds": "3",
        "pins.code.train": "b",
        "pins.code.split": "b",
        "x": "1",
    }
    assert difference_rows({"old": old, "pack": {}, "new": new}) == [
        ["train.steps", "2", "9"],
        ["x", "not set", "1"],
        ["code of stages", "split, train"],
    ]


@pytest.fixture
def folders(entrant, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    for name, noise in (("old", 0.9), ("new", 0.7)):
        result = only(entrant(name, noise, ms=None))
        replace(result, about={"models": name}).save(tmp_path / name / "result.parquet")
    (tmp_path / "new/latency.json").write_text('{"median_ms": 120, "track": 500, "cpu": "X"}')
    (tmp_path / "empty").mkdir()
    return tmp_path


def test_result_folders_are_compared_with_no_workspace_and_no_mlflow(folders):
    command = [sys.executable, "-X", "importtime", "-m", "facewright", "compare", "old", "new/"]
    ran = subprocess.run([*command, "--out", "review", "--json"], capture_output=True, text=True)
    found = json.loads(ran.stdout)
    assert found["test_sets"]["fruits"]["differences"]["new"][FNMR]["verdict"] == "better"
    assert found["models"]["new"]["track"] == 500
    assert found["settings"]["models"] == {"old": "old", "new": "new"}
    assert "fits FRUITS-500" in (folders / "review/comparison.html").read_text()
    assert " mlflow\n" not in ran.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["old", "empty"], "holds no result.parquet"),
        (["old", "gone/new"], "no such file or folder"),
        (["old", "new/latency.json"], "cannot be read as"),
        (["old", "pack"], "needs a workspace"),
        (["old", "champion"], "no MLflow store"),
        (["old", "new", "--out", "old"], "already exists"),
        (["old"], "Name two"),
        (["old"] * 9, "at most 8"),
    ],
)
def test_a_mistake_is_named(folders, arguments, cause):
    with pytest.raises(UserError, match=cause):
        CliRunner().invoke(app, ["compare", *arguments], catch_exceptions=False)


def test_the_page_says_that_paths_differ_and_shows_none(entrant):
    pair = [entrant(name, 0.9, people=6, groups=False) for name in ("old", "new")]
    for at, one in enumerate(pair):
        one.origin, place = f"/home/Ann Lee/{one.name}", f"/home/Ann Lee/{at}"
        keys = ("source.path", "sources.staff.path", "attributes.sheets", "models.pack")
        keys += ("audit.recognisers.arcface", "test_sets.lfw.path")
        one.settings = dict.fromkeys(keys, place) | {"train.steps": f"{at}7531"}
    page = render_comparison(pair, None)
    assert "Ann Lee" not in page
    assert all(words in page for words in ("sources.staff.path", "17531"))

import math
import re
from typing import get_args

import pyarrow as pa
import pytest

from facewright.attributes.table import write_attributes
from facewright.cleaning.decisions import Reason
from facewright.cleaning.split import Role
from facewright.errors import UserError
from facewright.quality.config import CleanStatistic, RawStatistic, Rule
from facewright.quality.gate import run_gate
from facewright.quality.manifest import StoredFaces
from facewright.quality.measures import Measure
from facewright.quality.raw import measure_raw
from facewright.workspace.one_shot_settings import one_shot_settings

ALL, MOST = range(1, 101), range(1, 61)
ALTERNATE, ALL_BUT_TWO = range(1, 101, 2), [row for row in ALL if row % 10 > 1]
OUTLIER = {"fate": Reason.OUTLIER}


def crowd(data):
    data.rows += [data.rows[1] | {"face_id": -n, "sha256": f"-{n}"} for n in range(1, 4992)]


def changed(rows, **values):
    return lambda data: data.change(rows, **values)


# What spoils the data, the result, and what the check says. 100 faces are on rows 1 to 100.
RAW = {
    "schema_errors": (
        lambda data: setattr(data, "schema", data.schema.remove(0)),
        "failed",
        "face_id is missing",
    ),
    "faces": (changed(ALL, reason="no_face"), "failed", "is 0, expected at least 1"),
    "people": (changed(ALL, identity_id=1), "failed", "is 1, expected at least 2"),
    "face_share": (
        changed(MOST, reason="no_face"),
        "failed",
        "is 0.4, expected at least 0.5 (60 rows: 60 no_face; manifest rows 1, 2, 3, 4, 5, ...)",
    ),
    "unreadable_share": (changed([9, 80], reason="corrupt"), "warning", "manifest rows 9, 80)"),
    "unlabelled_share": (changed([9, 80], reason="no_label"), "warning", "is 0.02"),
    "repeated_face_ids": (changed([90], face_id=4), "failed", "(1 row: manifest rows 4, 90)"),
    "repeated_photo_share": (changed(MOST, sha256="same"), "warning", "is 0.59"),
    "faces_with_bad_landmarks": (
        lambda data: (data.change([3], landmarks=[math.nan] * 10), data.change([77], landmarks=[])),
        "failed",
        "(2 rows: manifest rows 3, 77)",
    ),
    "faces_with_bad_boxes": (changed([40], box=[9, 0, 9, 9]), "failed", "manifest row 40)"),
    "faces_with_bad_scores": (changed([40, 41], score=1.5), "failed", "is 2,"),
    "median_faces_per_person": (changed(ALL_BUT_TWO, reason="no_face"), "warning", "is 2,"),
    "most_faces_per_person": (crowd, "warning", "is 5,001,"),
    "unmatched_sheet_rows": (
        lambda data: data.unmatched.extend([7, 12]),
        "warning",
        "(2 rows: labels.csv, lines 7, 12)",
    ),
    "absent_columns": (lambda data: data.attributes.remove("camera"), "failed", "(camera)"),
    "gender.outside_vocabulary": (changed([50, 99], gender="Secret"), "failed", "rows 50, 99)"),
    "camera.outside_vocabulary": (changed([75], camera="Secret"), "failed", "manifest row 75)"),
    "age.outside_range": (changed([38], age="200"), "failed", "manifest row 38)"),
    "height_cm.outside_range": (changed([2, 3], height_cm="Secret"), "failed", "rows 2, 3)"),
    "age.missing_share": (changed(ALTERNATE, age=None), "warning", "is 0.5"),
    "gender.conflicting_share": (
        changed([11, 40, 75], gender="other"),
        "warning",
        "is 0.3, expected at most 0.25 (30 rows: manifest rows 11, 12,",
    ),
    "faces_change": (changed(range(1, 21), reason="no_face"), "warning", "is -0.2,"),
    "people_change": (changed(range(1, 31), identity_id=0), "warning", "is -0.2,"),
    "face_share_change": (changed(range(1, 8), reason="no_face"), "warning", "is -0.07,"),
    "faces_per_person_drift": (changed(range(1, 61, 2), reason="no_face"), "warning", "is 0.6,"),
    "gender.drift": (changed(ALL, gender="male"), "warning", "is 0.5,"),
    "age.drift": (changed(MOST, age="70+"), "warning", "is 0.6,"),
}
CLEAN = {
    "kept_faces": (changed(ALL, **OUTLIER), "failed", "is 0,"),
    "dropped_share": (changed(range(6, 101), **OUTLIER), "failed", "(95 rows: manifest rows 6,"),
    "training_people": (changed(range(41, 101), fate=Reason.UNVERIFIED), "failed", "is 1,"),
    "test_people": (changed(range(1, 21), role=Role.VALIDATION), "failed", "is 1,"),
    "fewest_training_faces_per_person": (
        changed(range(91, 99), **OUTLIER),
        "failed",
        "is 2, expected at least 3 (2 rows: manifest rows 99, 100)",
    ),
    "people_in_two_roles": (changed([15], role=Role.TRAIN), "failed", "(10 rows: manifest rows 11"),
    "repeated_photo_share": (changed([5, 95], sha256="same"), "warning", "manifest rows 5, 95)"),
    "kept_faces_change": (changed(ALTERNATE, **OUTLIER), "warning", "is -0.5,"),
    "training_people_change": (changed(range(91, 101), **OUTLIER), "warning", "is -0.1429,"),
    "dropped_share_change": (changed(ALTERNATE, **OUTLIER), "warning", "is 0.5,"),
    "faces_per_person_drift": (changed(ALTERNATE, **OUTLIER), "warning", "is 1,"),
    "gender.conflicting_share": (changed([11], gender="other"), "warning", "is 0.1,"),
    "gender.drift": (changed(range(1, 51), gender="other"), "warning", "is 0.5,"),
}
CASES = {"raw": RAW, "clean": CLEAN}


def by_name(outcome):
    return {check.statistic: check for check in outcome.checks}


def having(outcome, *results):
    return {check.statistic for check in outcome.checks if check.result in results}


@pytest.mark.parametrize(("gate", "known"), [("raw", RawStatistic), ("clean", CleanStatistic)])
def test_every_rule_has_a_default_and_a_case_and_passes_on_sound_data(data, gate, known):
    covered = {name.rpartition(".")[2] for name in CASES[gate]}
    assert covered == set(getattr(data.config, gate)) == set(get_args(known))
    outcome = data.judge(gate, data.measure(gate)[1])
    assert having(outcome, "passed") >= set(CASES[gate])
    assert not having(outcome, "failed", "warning")


@pytest.mark.parametrize(("gate", "name"), [(gate, name) for gate in CASES for name in CASES[gate]])
def test_each_expectation_fails_on_data_that_breaks_it(data, gate, name):
    spoil, result, words = CASES[gate][name]
    baseline = data.measure(gate)[1]
    spoil(data)
    measures, _ = data.measure(gate, baseline)
    statistic = name.rpartition(".")[2]
    rules = {statistic: getattr(data.config, gate)[statistic]}
    check = by_name(run_gate(gate, measures, rules, data.config.columns))[name]
    assert check.result == result
    assert words in str(check)
    assert "secret" not in str(check.to_json()).lower()


@pytest.mark.parametrize("gate", CASES)
def test_an_empty_table_fails_and_passes_no_rule_about_rows(data, gate):
    baseline = data.measure(gate)[1]
    data.rows.clear()
    outcome = data.judge(gate, baseline)
    assert having(outcome, "failed")
    assert having(outcome, "passed") <= {"schema_errors", "absent_columns"}


def test_two_faces_of_one_group_photo_are_no_repeat(data):
    data.change([5, 50, 95], sha256="same")
    data.change([50], box=[20, 0, 29, 9])
    assert data.measure("clean")[0]["repeated_photo_share"].value == 0.01


def test_garbage_counts_as_a_failed_photo_only_under_a_photos_name(data):
    data.change(MOST, reason="not_an_image", path="a/1.JPG")
    checks = by_name(data.judge("raw"))
    assert checks["face_share"].result == "failed"
    assert "is 0.4, expected at least 0.5 (60 rows: 60 not_an_image;" in str(checks["face_share"])
    assert checks["unreadable_share"].measure.value == 0.6
    data.change(MOST, path="a/1.jpg.json")
    assert data.measure("raw")[0]["face_share"].value == 1


def test_what_is_absent_is_not_checked(data):
    data.attributes = ["camera"]
    data.change(ALL, box=None, landmarks=None, score=None)
    outcome = data.judge("raw")
    skipped = {"gender", "age", "height_cm", "camera.drift", "faces_change", "faces_with_bad_boxes"}
    assert skipped | {"faces_with_bad_landmarks"} <= having(outcome, "not checked")
    assert not having(outcome, "failed", "warning")
    assert not [name for name in having(outcome, "passed") if re.match("gender|age|height", name)]


def test_a_column_that_the_baseline_had_and_the_data_lost_is_drift(data):
    baseline = data.measure("raw")[1]
    data.attributes.remove("gender")
    assert "gender.drift" in having(data.judge("raw", baseline), "warning")


def test_attributes_that_do_not_line_up_with_the_faces_break_the_schema(data):
    stored = data.write()
    write_attributes(stored.attributes, pa.table({"age": ["1"]}), 1)
    assert "1 rows of attributes for 100" in measure_raw(stored, {}, None)[0]["schema_errors"].where


def test_a_value_passes_only_inside_its_range():
    values = {"low": -0.01, "edge": 0, "inside": 1.5, "top": 2, "high": 2.01, "undefined": math.nan}
    measures = {name: Measure(value) for name, value in values.items()}
    outcome = run_gate("test", measures, dict.fromkeys(values, Rule(min=0, max=2)), {})
    assert having(outcome, "failed") == {"low", "high", "undefined"}


def test_rules_can_be_switched_off_or_changed_for_one_column(data):
    data.config = one_shot_settings(
        None,
        [
            *("quality.raw.face_share=off", "quality.raw.faces=null"),
            "quality.columns.age.rules.missing_share={max: 0}",
            "quality.columns.gender.rules.outside_vocabulary=off",
        ],
    ).quality
    data.change(MOST, reason="no_face")
    data.change([70], age=None, gender="?")
    outcome = data.judge("raw")
    assert having(outcome, "failed") == {"age.missing_share"}
    assert {"face_share", "faces", "gender.outside_vocabulary"} <= having(outcome, "not checked")


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("quality.raw.face_shar.min=1", "there is no rule face_shar; use face_share"),
        ("quality.clean.people.min=1", "there is no rule people"),
        ("quality.raw.people=3", "people takes min, max and blocking"),
        ("quality.raw.people.minimum=3", "no setting quality.raw.people.minimum"),
        ("quality.raw.people.max=1", "min is above max"),
        ("quality.columns.x.rules.missing.max=0", "use missing_share"),
        ("quality.columns.x.range=[2,1]", "from low to high"),
        ("qualty.raw.people.min=3", "Did you mean quality"),
    ],
)
def test_a_mistyped_rule_is_refused(override, expected):
    with pytest.raises(UserError, match=re.escape(expected)):
        one_shot_settings(None, [override])


def test_real_faces_pass_the_raw_gate(orl_faces, config, data):
    stored = StoredFaces(orl_faces.store.root, data.write().attributes)
    write_attributes(stored.attributes, pa.table({}), len(orl_faces))
    measures, profile = measure_raw(stored, {}, None)
    outcome = run_gate("raw", measures, config.raw, {})
    assert (profile.numbers["faces"], profile.numbers["people"]) == (len(orl_faces), 40)
    assert {"schema_errors", "faces_with_bad_boxes"} <= having(outcome, "passed")
    assert not having(outcome, "failed", "warning")

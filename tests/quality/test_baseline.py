import json
from unittest.mock import Mock

import pytest

from facewright.errors import UserError
from facewright.quality.config import Rule
from facewright.quality.drift import Profile
from facewright.quality.measures import Measure
from facewright.tasks.gates import enforce
from facewright.workspace.accept import record_baseline
from facewright.workspace.baseline import Allowances, baseline_pin, load_baseline
from facewright.workspace.layout import Workspace
from facewright.workspace.signoffs import Acceptance, load_signoffs, sign, signoffs_file


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def accept(workspace, data):
    def accept(reason, cleaned=True):
        data.write()
        record_baseline(workspace, data.config.columns, cleaned, reason)

    return accept


def warnings(workspace, data, gate):
    outcome = data.judge(gate, Profile(**baseline_pin(workspace)["statistics"][gate]))
    return {check.statistic for check in outcome.having("warning")}


def test_drift_is_from_the_last_accepted_version(workspace, data, accept):
    assert baseline_pin(workspace)["statistics"] == {}
    accept("first")
    data.change(range(1, 101), gender="male")
    assert warnings(workspace, data, "raw") == {"gender.drift"}
    accept("second", cleaned=False)
    assert not warnings(workspace, data, "raw")
    assert warnings(workspace, data, "clean") == {"gender.drift"}
    gates = load_baseline(workspace).gates
    assert (gates["raw"].reason, gates["clean"].reason) == ("second", "first")


def test_the_file_holds_no_value_from_the_data_and_the_pin_no_note(workspace, data, accept):
    data.change([5], camera="Secret", gender="Secret")
    accept("first")
    assert "secret" not in workspace.baseline.read_text().lower()
    pinned = baseline_pin(workspace)
    accept("the same data again")
    assert baseline_pin(workspace) == pinned
    assert dict(pinned["statistics"]["raw"]["columns"]["camera"]) == {
        "front": 99,
        "(unexpected)": 1,
    }


def fail(workspace, statistics, version="a"):
    """Put data through the raw gate that breaks the rule on each of these statistics."""
    params = {
        "quality.raw": dict.fromkeys(statistics, Rule(min=0)),
        "quality.columns": {},
        "pins.baseline": Allowances(**baseline_pin(workspace)),
    }
    stage = Mock(param=lambda name, _: params[name], out=lambda name: workspace.root / name)
    stage.state.deps = {"out/faces": version}
    enforce(stage, "raw", dict.fromkeys(statistics, Measure(-1)), "")
    return stage.record.call_args.kwargs["checks"]


@pytest.mark.parametrize("statistic", ["people", "people_change"])
def test_a_gate_that_drift_stops_points_to_accept(workspace, statistic):
    with pytest.raises(UserError, match="failed its gate") as error:
        fail(workspace, [statistic])
    assert ("was meant to change" in str(error.value)) == (statistic == "people_change")


def test_a_waiver_holds_for_its_own_checks_and_its_own_version_of_the_data(workspace):
    waiver = {"gate": "raw", "data": {"out/faces": "a"}, "statistics": ["people"]}
    sign(workspace, Acceptance(action="waived", reason="A pilot", **waiver))
    assert [check["result"] for check in fail(workspace, ["people"])] == ["waived"]
    for statistics, version in ((["people"], "b"), (["people", "faces"], "a")):
        with pytest.raises(UserError, match=f"{statistics[-1]} is -1"):
            fail(workspace, statistics, version)


def test_signoffs_survive_an_editor_and_a_damaged_line_is_named(workspace):
    entry = Acceptance(action="accepted", gate="raw", data={}, reason="Zoë said\n\u2028so")
    sign(workspace, entry)
    file = signoffs_file(workspace)
    file.write_bytes(b"\xef\xbb\xbf\r\n" + file.read_bytes().rstrip())
    sign(workspace, entry)
    assert load_signoffs(workspace, Acceptance) == [entry, entry]
    file.write_text(file.read_text() + "<<<<<<< HEAD\n")
    with pytest.raises(UserError, match="line 4: damaged"):
        baseline_pin(workspace)


def test_no_faces_cannot_be_accepted(workspace, data, accept):
    data.rows.clear()
    with pytest.raises(UserError, match="no sound faces"):
        accept("nothing")
    assert not workspace.baseline.exists()


@pytest.mark.parametrize(
    ("text", "advice"), [("<<<<", "damaged"), (json.dumps({"version": 2}), "Upgrade Facewright")]
)
def test_a_damaged_or_newer_baseline_is_refused(workspace, text, advice):
    workspace.baseline.write_text(text)
    with pytest.raises(UserError, match=advice):
        baseline_pin(workspace)

import json
from unittest.mock import Mock

import pytest

from facewright.errors import UserError
from facewright.quality.config import Rule
from facewright.quality.drift import Profile
from facewright.quality.measures import Measure
from facewright.tasks.gates import enforce
from facewright.workspace.accept import record_baseline
from facewright.workspace.baseline import baseline_pin, load_baseline
from facewright.workspace.layout import Workspace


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
    outcome = data.judge(gate, Profile(**baseline_pin(workspace)[gate]))
    return {check.statistic for check in outcome.having("warning")}


def test_drift_is_from_the_last_accepted_version(workspace, data, accept):
    assert baseline_pin(workspace) == {}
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
    assert dict(pinned["raw"]["columns"]["camera"]) == {"front": 99, "(unexpected)": 1}


@pytest.mark.parametrize("statistic", ["people", "people_change"])
def test_a_gate_that_drift_stops_points_to_accept(statistic):
    stage = Mock(param=lambda name, _: {statistic: Rule(min=0)} if name == "quality.raw" else {})
    with pytest.raises(UserError, match="failed its gate") as error:
        enforce(stage, "raw", {statistic: Measure(-1)}, "")
    assert ("facewright accept" in str(error.value)) == (statistic == "people_change")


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

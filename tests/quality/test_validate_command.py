import json

import pytest
import typer
from typer.testing import CliRunner

from facewright.cli.validate import validate
from facewright.errors import UserError
from facewright.workspace.mlflow_store import connect

HEAD = "path,label,gender,age,camera\n"
SOUND = HEAD + "a/1.jpg,a,F,31,front\na/2.jpg,a,female,30-39,side\nb/1.jpg,b,m,4,front\n"
FAIRFACE = 'attributes.age.aliases={"9-Mar": "3-9", "19-Oct": "10-19"}'


@pytest.fixture
def call(tmp_path):
    def call(sheet, *arguments):
        if isinstance(sheet, str):
            (tmp_path / "labels.csv").write_text(sheet)
            sheet = tmp_path / "labels.csv"
        app = typer.Typer()
        app.command()(validate)
        return CliRunner().invoke(app, [str(sheet), *map(str, arguments)], catch_exceptions=False)

    return call


def checks(result, *wanted):
    found = json.loads(result.stdout)["checks"]
    return {check["statistic"]: check for check in found if check["result"] in wanted}


def test_a_sound_sheet_passes_however_it_was_saved(call):
    result = call(SOUND, "--json")
    assert result.exit_code == 0
    assert {"gender.conflicting_share", "age.outside_range"} <= checks(result, "passed").keys()
    assert "race" in checks(result, "not checked")
    saved = "\ufeff" + SOUND.upper().replace(",", ";").replace("\n", "\r\n\r\n")
    assert call(saved, "--json").stdout == result.stdout


@pytest.mark.parametrize(
    ("row", "name", "result", "detail", "values"),
    [
        ("c/1.jpg,c,Robot,3,", "gender.outside_vocabulary", "failed", "line 5", ["Robot"]),
        ("c/1.jpg,c,m,-3,", "age.outside_range", "failed", "line 5", ["-3"]),
        ("a/1.jpg,a,f,3,", "repeated_keys", "failed", "lines 2, 5", ["a/1.jpg"]),
        (",c,m,3,front", "rows_without_key", "failed", "line 5", []),
        ("b/2.jpg,b,f,3,", "gender.conflicting_share", "warning", "lines 4, 5", []),
        ("c/1.jpg,c,m,,front", "age.missing_share", "warning", "line 5", []),
    ],
)
def test_a_bad_row_is_given_by_line_and_value(call, row, name, result, detail, values):
    ran = call(f"{SOUND}{row}\n", "--json")
    assert ran.exit_code == (result == "failed")
    ((found, check),) = checks(ran, "failed", "warning").items()
    assert (found, check["result"], check["values"]) == (name, result, values)
    assert check["detail"].endswith(detail)


def test_a_sheet_with_no_rows_or_no_known_column_does_not_pass_quietly(call):
    empty = call(HEAD, "--json")
    assert empty.exit_code == 1
    assert checks(empty, "passed").keys() <= {"checked_columns"}
    assert "checked_columns" in checks(call("path,colour\na.jpg,red\n", "--json"), "warning")


def test_a_users_own_columns_follow_a_settings_file_and_overrides(call, tmp_path):
    file = tmp_path / "rules.yaml"
    file.write_text("quality: {columns: {Camera: {values: [Front]}}}")
    result = call(SOUND, "--config", file)
    assert result.exit_code == 1
    assert '(1 row: line 3): "side"' in result.stdout
    assert (
        call(SOUND, "--config", file, "quality.columns.Camera.values=[front,side]").exit_code == 0
    )
    flags = "path,x,y\na.jpg,1,1\nb.jpg,0,0\n"
    rules = "quality.columns.x.values=[0,1]", "quality.columns.y.range=[0,1]"
    assert call(flags, *rules).exit_code == 0


def test_fairface_needs_its_ages_restored(call, test_data):
    sheet = test_data / "formats/fairface_label_val.csv"
    with pytest.raises(UserError, match="turned into a date"):
        call(sheet)
    assert "race.outside_vocabulary" in checks(call(sheet, FAIRFACE, "--json"), "passed")


def test_mlflow_gets_the_results_without_the_values(call, tmp_path, monkeypatch):
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    monkeypatch.chdir(tmp_path)
    assert "Secret" in call(SOUND + "c/1.jpg,c,Secret,3,\n").stdout
    client = connect(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id])
    assert run.data.metrics["gender/outside_vocabulary"] == run.data.metrics["checks/failed"] == 1
    stored = {file.name: file.read_bytes() for file in tmp_path.glob("mlruns/**/*.*")}
    assert stored.keys() == {"expectations.json", "validation.json", "index.html"}
    assert not [name for name, content in stored.items() if b"secret" in content.lower()]

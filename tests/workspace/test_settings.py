import re
import shutil

import numpy as np
import pytest

from facewright.errors import UserError
from facewright.sources.entries import entries
from facewright.workspace import auto
from facewright.workspace.compose import compose_settings
from facewright.workspace.layout import STARTER
from facewright.workspace.settings import check_settings, flatten

START = "defaults: [facewright, _self_]\nsource: {path: photos}\n"
PRESETS = [f"{file.parent.name}={file.stem}" for file in sorted(STARTER.glob("conf/*/*.yaml"))]


@pytest.fixture
def load(tmp_path):
    def load(text="", *overrides):
        (tmp_path / "config.yaml").write_bytes((START + text).encode())
        return check_settings(auto.fill(compose_settings(tmp_path, [*overrides]), {}), [*overrides])

    return load


@pytest.mark.parametrize("preset", PRESETS)
def test_every_packaged_preset_is_valid(load, preset):
    hosts = ["compute.hosts=[node]"] if preset == "compute=ssh" else []
    assert load("", preset, "storage.remote=/shared", *hosts).source.path == "photos"


def test_the_command_line_beats_the_workspace_which_beats_the_defaults(load):
    own = "rounds: 5\ntrain: {steps: 70, seed: 3}\nmodels: {pack: mine.onnx}\n"
    assert (load(own).rounds, load(own).train.steps) == (5, 70)
    settings = load(own, "train.batch_size=9", "profile=tiny", "models=opencv")
    assert (settings.rounds, settings.train.steps, settings.train.seed) == (2, 2, 3)
    assert (settings.train.batch_size, settings.models.pack) == (9, "opencv")


def test_a_preset_and_a_value_of_the_same_group_combine(load):
    clean = load("", "clean=drop_only", "clean.min_samples=4").clean
    assert (clean.merge, clean.min_samples) == (False, 4)


def test_a_workspace_can_add_presets_and_rules(load, tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train/long.yaml").write_text("steps: 9000\n")
    settings = load("quality: {raw: {people: {min: 50}}}\n", "train=long")
    assert settings.train.steps == 9000
    assert settings.quality.raw["people"].min == 50
    assert "face_share" in settings.quality.raw


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        (
            "train: {stesp: 3}",
            [],
            "conf/config.yaml: there is no setting train.stesp. Did you mean train.steps?",
        ),
        (
            "",
            ["trian.steps=3"],
            "command line: there is no setting trian.steps. Did you mean train.steps?",
        ),
        ("", ["clean.rounds=2"], "Did you mean rounds?"),
        ("", ["rounds=0"], "command line: rounds=0 is not valid"),
        ("", ["rounds=yes"], "rounds=True is not valid"),
        ("", ["train.steps=many"], "train.steps='many' is not valid"),
        ("", ["train.steps=[1"], "command line: "),
        ("", ["profile=huge"], "profile has no preset 'huge'. Choose from full, tiny"),
        ("", ["=3"], "is not a setting"),
        ("", ["quality.raw.faces_=3"], "faces_"),
        ("train: 3", [], "train=3 is not valid"),
        ("rounds: [1", [], "config.yaml: the settings cannot be read"),
        ("rounds: 1\nrounds: 2", [], "duplicate key"),
        ("rounds: ${nothing}", [], "nothing"),
    ],
)
def test_a_bad_setting_is_named_with_its_cause(load, text, overrides, expected):
    with pytest.raises(UserError, match=re.escape(expected)):
        load(text, *overrides)


@pytest.mark.parametrize("start", ["", "defaults: [_self_, facewright]"])
def test_a_file_that_would_lose_the_gates_or_its_own_values_is_refused(tmp_path, start):
    (tmp_path / "config.yaml").write_text(f"{start}\nsource: {{path: photos}}\n")
    with pytest.raises(UserError, match="defaults must start with"):
        compose_settings(tmp_path, [])


def test_a_file_saved_on_windows_gives_the_same_settings(load, tmp_path):
    clean = load("rounds: 2\n")
    file = tmp_path / "config.yaml"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert check_settings(auto.fill(compose_settings(tmp_path, []), {}), []) == clean


def test_the_package_may_be_installed_at_an_awkward_path(load, tmp_path, monkeypatch):
    awkward = shutil.copytree(STARTER / "conf", tmp_path / "o'neil, [2] (old)" / "conf")
    monkeypatch.setattr("facewright.workspace.compose._PACKAGED", awkward)
    assert load("", "profile=tiny").rounds == 2


def test_every_auto_gets_a_value_and_more_faces_get_more_steps(load, tmp_path):
    load()
    values = compose_settings(tmp_path, [])
    assert {key for key, value in flatten(values).items() if value == "auto"} == {*auto.AUTOMATIC}

    def chosen(people):
        labels = np.repeat(np.arange(people), 10).astype(str)
        return auto.choose(values, entries("folder", path=labels, label=labels), b"salt")

    small, large = chosen(40), chosen(20_000)
    assert check_settings(auto.fill(values, small), []).deid.steps == small["deid.steps"]
    assert all(large[key] > small[key] for key in ("train.steps", "deid.steps", "ingest.shards"))
    assert large["split.test_share"] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(("faces", "shards"), [(30, 2), (1_000_000, 32), (260_000_000, 512)])
def test_the_automatic_number_of_shards_is_a_valid_setting(load, faces, shards):
    assert load("", f"ingest.shards={auto.shards_for(faces)}").ingest.shards == shards

import hashlib
import json
import shutil
import subprocess

import pytest

from facewright.errors import UserError
from facewright.sources.config import declare_sources
from facewright.workspace.create import create_workspace
from facewright.workspace.pinning import settle, write_pins
from facewright.workspace.preflight import make_pins


def seen_by_git(workspace):
    command = ["git", "ls-files", "-co", "--exclude-standard"]
    return subprocess.check_output(command, cwd=workspace.root, text=True)


@pytest.fixture
def two_sources(orl_source, tmp_path):
    archive = shutil.make_archive(tmp_path / "ws/secret", "zip", orl_source)
    given = [str(orl_source), f"more={archive}"]
    sources = declare_sources(given, ["CC BY 4.0", "${own}"], ["", "written"])
    return create_workspace(tmp_path / "ws", sources, "offline", [])[0]


def test_the_report_gets_each_sources_terms_but_no_path(two_sources, orl_source):
    pins = make_pins(two_sources, [])
    report = pins.params["pins"]["report"]
    assert report["sources"] == [
        {"name": "main", "kind": "folder", "licence": "CC BY 4.0", "consent": ""},
        {"name": "more", "kind": "archive", "licence": "${own}", "consent": "written"},
    ]
    assert len(pins.listing["label"].unique()) == 80
    assert "secret" not in json.dumps(report) + seen_by_git(two_sources)
    assert str(orl_source) not in json.dumps(report)


def test_an_unreachable_source_keeps_its_listing_unless_its_path_changed(two_sources):
    before = make_pins(two_sources, [])
    write_pins(two_sources, before)
    (two_sources.root / "secret.zip").unlink()
    after = make_pins(two_sources, [])
    assert after.listing == before.listing
    assert after.unreachable == [f"{two_sources.root}/secret.zip: no such file"]
    with pytest.raises(UserError, match=r"other\.zip: no such file"):
        make_pins(two_sources, ["sources.more.path=other.zip"])


def test_sheets_and_models_are_pinned(two_sources):
    root = two_sources.root
    (root / "secret.csv").write_text("label,gender\nperson_01,F\n")
    (root / "hat.onnx").write_bytes(b"weights")
    pins = make_pins(two_sources, ["attributes={sheets: [secret.csv], models: {hat: hat.onnx}}"])
    write_pins(two_sources, pins)
    settle(two_sources, pins)
    pinned = pins.params["pins"]
    assert pins.labels["label"].to_pylist() == ["person_01"]
    assert pinned["attribute_models"] == {"hat": "sha256-" + hashlib.sha256(b"weights").hexdigest()}
    assert two_sources.labels.exists()
    assert "secret" not in json.dumps(pinned) + seen_by_git(two_sources)
    assert "labels" not in seen_by_git(two_sources)


def test_a_lists_photos_and_a_patterns_shards_stay_out_of_git(orl_source, tmp_path):
    root = tmp_path / "ws"
    shutil.copytree(orl_source / "person_01", root / "secret photos/Ann")
    (root / "secret.csv").write_text("path,label\nAnn/0.png,A\nAnn/1.png,B\n")
    shutil.make_archive(root / "secret-0", "tar", root / "secret photos")
    sources = declare_sources([f"{root}/secret.csv", f"{root}/secret-{{0..0}}.tar"], [], [])
    workspace, _ = create_workspace(root, sources, "offline", [])
    assert "secret" not in seen_by_git(workspace)
    assert "Ann" not in (root / ".gitignore").read_text()


def test_a_source_without_labels_gets_its_settings(orl_source, tmp_path):
    workspace, _ = create_workspace(tmp_path / "ws", orl_source / "person_01", "offline", [])
    settings = make_pins(workspace, []).settings
    assert 0 < settings.split.test_share < 0.5
    assert settings.train.steps > 0


@pytest.mark.parametrize(
    ("given", "consents", "message"),
    [
        (["a", "b"], ["written"], "1 --consent for 2 --source"),
        (["a", "main=b"], [], "two sources are called main"),
        ([""], [], "--source is empty"),
    ],
)
def test_unclear_sources_are_refused(given, consents, message):
    with pytest.raises(UserError, match=message):
        declare_sources(given, [], consents)

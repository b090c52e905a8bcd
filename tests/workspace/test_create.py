import shutil
import stat
import subprocess

import pytest

from facewright.errors import UserError
from facewright.workspace.create import create_workspace
from facewright.workspace.key import fingerprint, load_key
from facewright.workspace.layout import STARTER
from facewright.workspace.pinned import load_yaml
from facewright.workspace.pinning import settle
from facewright.workspace.preflight import make_pins


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def key_of(workspace):
    return load_key(workspace, load_yaml(workspace.config)["release"]["key_fingerprint"])


def test_the_key_is_private_and_differs_between_workspaces(orl_source, tmp_path):
    one, two = (create_workspace(tmp_path / n, orl_source, "offline", [])[0] for n in "ab")
    assert stat.S_IMODE((one.state / "release.key").stat().st_mode) == 0o600
    assert key_of(one) != key_of(two)
    assert one.salt.read_bytes() != two.salt.read_bytes()
    with pytest.raises(UserError, match="but the workspace uses"):
        load_key(one, fingerprint(key_of(two)))


def test_a_key_from_the_environment_is_not_written_down(orl_source, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEWRIGHT_RELEASE_KEY", "k" * 40)
    workspace, _ = create_workspace(tmp_path / "ws", orl_source, "offline", [])
    assert key_of(workspace) == b"k" * 40
    monkeypatch.delenv("FACEWRIGHT_RELEASE_KEY")
    with pytest.raises(UserError, match="release key cannot be read"):
        key_of(workspace)


@pytest.mark.parametrize(("folder", "own_repository"), [("team/ws", False), ("ignored/ws", True)])
def test_a_workspace_joins_a_repository_that_would_track_it(
    orl_source, tmp_path, folder, own_repository
):
    git(tmp_path, "init")
    (tmp_path / ".gitignore").write_text("/ignored/\n")
    workspace, _ = create_workspace(tmp_path / folder, orl_source, "offline", [])
    assert (workspace.root / ".git").exists() == own_repository
    assert "inputs/salt.dvc" in git(workspace.root, "ls-files", "-co", "--exclude-standard")


def test_photos_inside_the_workspace_stay_out_of_git(orl_source, tmp_path):
    photos = shutil.copytree(orl_source / "person_01", tmp_path / "ws/photos [new]/Ann").parent
    create_workspace(tmp_path / "ws", photos, "offline", [])
    assert "Ann" not in git(tmp_path / "ws", "ls-files", "-co", "--exclude-standard")


def test_a_source_path_is_never_read_as_an_expression(orl_source, tmp_path):
    source = shutil.copytree(orl_source, tmp_path / "${oc.env:HOME} #1: o'neil")
    workspace, _ = create_workspace(tmp_path / "ws", source, "offline", ["profile=tiny"])
    assert len(make_pins(workspace, []).listing) == 398


def test_a_checkout_can_be_a_workspace(orl_source, tmp_path):
    shutil.copytree(STARTER / "conf", tmp_path / "conf", ignore=shutil.ignore_patterns("config.*"))
    shutil.copy(STARTER / "pipeline.yaml", tmp_path / "dvc.yaml")
    workspace, settings = create_workspace(tmp_path, orl_source, "offline", ["rounds=1"])
    assert workspace.exists()
    assert settings.rounds == 1


@pytest.mark.parametrize("theirs", ["dvc.yaml", "params.yaml", "out/notes.txt", "conf/config.yaml"])
def test_the_users_own_files_are_not_overwritten(orl_source, tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(UserError, match="in the way"):
        create_workspace(tmp_path, orl_source, "offline", [])
    assert (tmp_path / theirs).read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "overrides", "expected"),
    [("missing", [], "no such folder"), ("empty", [], "no photos"), (None, ["round=2"], "rounds")],
)
def test_a_mistake_leaves_no_folder_behind(orl_source, tmp_path, source, overrides, expected):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match=expected):
        create_workspace(
            tmp_path / "ws", tmp_path / source if source else orl_source, "offline", overrides
        )
    assert not (tmp_path / "ws").exists()


def test_resolved_values_stay_put_as_the_source_grows(orl_source, tmp_path):
    source = shutil.copytree(orl_source, tmp_path / "photos", ignore=shutil.ignore_patterns("*_3?"))
    workspace, _ = create_workspace(tmp_path / "ws", source, "offline", [])
    first = make_pins(workspace, [])
    settle(workspace, first)
    shutil.copytree(orl_source, source, dirs_exist_ok=True)
    second = make_pins(workspace, [])
    assert len(second.listing) > len(first.listing)
    assert second.settings == first.settings
    assert load_yaml(workspace.resolved)["train.steps"] == first.settings.train.steps


def test_steps_are_chosen_again_for_another_backbone_or_batch(orl_source, tmp_path):
    workspace, _ = create_workspace(tmp_path / "ws", orl_source, "offline", [])
    steps = []
    for overrides in ([], ["train=micro", "train.batch_size=4"], ["train=micro"], []):
        settle(workspace, pins := make_pins(workspace, overrides))
        steps.append(pins.settings.train.steps)
    assert steps[0] == steps[3] < steps[2] < steps[1]

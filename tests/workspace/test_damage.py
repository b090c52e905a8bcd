import pytest
from dvc.utils.serialize import _yaml

from facewright.cleaning.choices import NO_CHOICES_YET
from facewright.errors import UserError
from facewright.workspace.create import create_workspace
from facewright.workspace.graph import open_repo, reproduce
from facewright.workspace.status import preview


@pytest.fixture
def workspace(orl_source, tmp_path):
    made, _ = create_workspace(tmp_path / "ws", orl_source, "offline", ["profile=tiny"])
    made.choices.write_text(NO_CHOICES_YET)  # as any run leaves it
    return made


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("resolved.yaml", "split.test_share: lots", "^resolved.yaml: split.test_share='lots'"),
        ("resolved.yaml", "a: 1\n<<<<<<< HEAD\n", "resolved.yaml: damaged"),
        ("dvc.lock", "a: 1\n<<<<<<< HEAD\n", "dvc.lock.*Restore it from git"),
    ],
)
def test_a_damaged_file_is_named_in_one_line(workspace, name, text, expected):
    (workspace.root / name).write_text(text)
    with pytest.raises(UserError, match=expected) as caught:
        preview(workspace, [], [])
    assert "\n" not in str(caught.value)


def test_a_damaged_params_file_does_not_matter_as_it_is_rewritten(workspace):
    workspace.params.write_text("a: 1\n<<<<<<< HEAD\n")
    assert preview(workspace, ["ingest"], [])[0].changes == ["never run"]


def test_dying_while_dvc_writes_its_lock_file_leaves_the_old_one(workspace, monkeypatch):
    lock, dump = workspace.root / "dvc.lock", _yaml._dump
    lock.write_text("schema: '2.0'\nstages: {}\n")

    def die(data, stream):
        if stream.name.endswith(lock.name):
            raise SystemExit
        dump(data, stream)

    def preflight():
        workspace.listing.write_text("photos")
        workspace.labels.write_text("labels")

    monkeypatch.setattr(_yaml, "_dump", die)
    monkeypatch.chdir(workspace.root)
    with pytest.raises(SystemExit), open_repo(workspace) as repo:
        reproduce(repo, "preflight", preflight)
    assert lock.read_text() == "schema: '2.0'\nstages: {}\n"

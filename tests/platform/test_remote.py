"""`push` and `pull`, on a workspace whose only output comes from a stage of the user's own."""

import json
import shutil

import pytest
import yaml
from typer.testing import CliRunner

from facewright.cleaning.choices import NO_CHOICES_YET
from facewright.cli.main import app
from facewright.errors import UserError
from facewright.workspace.clones import Address, cloned
from facewright.workspace.commits import commit, git, uncommitted
from facewright.workspace.create import create_workspace
from facewright.workspace.graph import PREFLIGHT, open_repo, reproduce
from facewright.workspace.key import load_key
from facewright.workspace.layout import Workspace
from facewright.workspace.pinned import unpinned_settings
from facewright.workspace.pinning import write_pins
from facewright.workspace.preflight import make_pins
from facewright.workspace.remote import Remote

STAGE = {"cmd": "mkdir made && echo one > made/a && echo two > made/b", "outs": ["made"]}


def facewright(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.fixture
def make(orl_source, tmp_path):
    def make(name, remote):
        root = tmp_path / name
        workspace, _ = create_workspace(root, orl_source, "offline", [f"storage.remote={remote}"])
        (root / "own").mkdir()
        (root / "own/dvc.yaml").write_text(yaml.safe_dump({"stages": {"make": STAGE}}))
        with open_repo(workspace) as repo:
            repo.reproduce(str(root / "own/dvc.yaml"))
        git(tmp_path, "init", "--bare", "-b", git(root, "branch", "--show-current"), f"{name}.git")
        git(root, "remote", "add", "origin", f"../{name}.git")
        return root

    return make


def clone(root):
    git(root.parent, "clone", f"{root.name}.git", "clone")
    return root.parent / "clone"


def test_a_clone_gets_from_s3_what_was_pushed_and_git_gets_nothing_personal(make, bucket):
    root = make("ws", f"s3://{bucket}/team")
    (root / "Jane Doe.jpg").touch()
    (root / "staff.txt").touch()
    git(root, "add", "staff.txt")
    assert facewright("push", "-C", root, "--commit", "First")["files"] == 4
    assert facewright("push", "-C", root)["files"] == 0

    copy = clone(root)
    assert not [*copy.glob("*.jpg"), *copy.glob("*.txt"), *copy.glob("inputs/salt")]
    assert facewright("pull", "-C", copy)["files"] == 4
    for name in ("inputs/salt", "own/made/a", "own/made/b"):
        assert (copy / name).read_bytes() == (root / name).read_bytes()
    assert facewright("pull", "-C", copy)["files"] == 0


def test_plain_dvc_reads_the_remote_and_each_workspace_has_a_part_of_its_own(make, tmp_path):
    roots = [make(name, tmp_path / "remote") for name in ("ws", "other")]
    pushed = [facewright("push", "-C", root, "--commit", "First") for root in roots]
    assert [result["files"] for result in pushed] == [4, 4]
    assert pushed[0]["remote"] != pushed[1]["remote"]
    copy = clone(roots[0])
    with open_repo(Workspace(copy)) as repo:
        repo.pull(remote="facewright", allow_missing=True)
    assert (copy / "own/made/b").read_text() == "two\n"


def test_nothing_altered_travels_and_nothing_unsaved_is_replaced(make, tmp_path):
    root = make("ws", tmp_path / "remote")
    remote = Remote.of(Workspace(root))
    (cached,) = (f for f in remote.cache.glob("files/md5/*/*") if f.read_bytes() == b"two\n")
    stored = remote.store.path / cached.relative_to(remote.cache)
    cached.chmod(0o644)
    cached.write_text("too\n")
    with pytest.raises(UserError, match="altered since it was stored"):
        facewright("push", "-C", root)
    assert not [name for name in remote.store.names() if name.endswith(".dir")]
    cached.write_text("two\n")
    facewright("push", "-C", root, "--commit", "First")

    copy = clone(root)
    stored.write_text("too\n")
    with pytest.raises(UserError, match="altered since it was pushed"):
        facewright("pull", "-C", copy)
    stored.unlink()
    with pytest.raises(UserError, match="lacks 1 of the objects to pull"):
        facewright("pull", "-C", copy)
    assert facewright("push", "-C", root)["files"] == 1
    facewright("pull", "-C", copy)

    (copy / "own/made/a").write_text("an afternoon's work")
    with pytest.raises(UserError, match="made/a: changed since the last run"):
        facewright("pull", "-C", copy)
    assert (copy / "own/made/a").read_text() == "an afternoon's work"
    facewright("pull", "-C", copy, "--force")
    assert (copy / "own/made/a").read_text() == "one\n"

    shutil.rmtree(remote.cache)
    shutil.rmtree(remote.store.path)
    with pytest.raises(UserError, match="and so does the remote"):
        facewright("push", "-C", root)


def test_choices_are_neither_left_behind_nor_replaced_before_they_are_shared(make, tmp_path):
    workspace = Workspace(root := make("ws", tmp_path / "remote"))

    def choose(person):
        workspace.choices.write_text(f"{NO_CHOICES_YET}drop,,{person}\n")

    def take_in():
        write_pins(workspace, make_pins(workspace, []))
        with open_repo(workspace) as repo:
            reproduce(repo, PREFLIGHT, lambda: None)

    choose("Ann")
    with pytest.raises(UserError, match="no run has taken it in"):
        facewright("push", "-C", root, "--commit", "First")
    take_in()
    facewright("push", "-C", root, "--commit", "First")
    facewright("pull", "-C", copy := clone(root))

    choose("Bo")
    take_in()
    git(root, "checkout", "dvc.lock")  # as one does to make way for a worker's commit
    with pytest.raises(UserError, match="choices that were never committed"):
        facewright("pull", "-C", root)
    take_in()
    facewright("push", "-C", root, "--commit", "Second")
    git(copy, "pull")
    facewright("pull", "-C", copy)
    assert Workspace(copy).choices.read_text().endswith("drop,,Bo\n")


def test_a_conflict_is_not_committed(make, tmp_path):
    root = make("ws", tmp_path / "remote")
    ledger = root / "signoffs.jsonl"
    ledger.write_text("first\n")
    facewright("push", "-C", root, "--commit", "First")
    (clone(root) / ledger.name).write_text("first\ntheirs\n")
    facewright("push", "-C", tmp_path / "clone", "--commit", "Theirs")
    ledger.write_text("first\nours\n")
    git(root, "-c", "user.name=A", "-c", "user.email=a@localhost", "pull", "--autostash")
    with pytest.raises(UserError, match=r"signoffs\.jsonl: in conflict"):
        facewright("push", "-C", root, "--commit", "Ours")


def test_pushing_needs_a_remote_and_committing_an_origin(make, tmp_path):
    root = make("ws", "null")
    with pytest.raises(UserError, match=r"storage\.remote is not set"):
        facewright("push", "-C", root)
    root = make("other", tmp_path / "remote")
    git(root, "remote", "remove", "origin")
    with pytest.raises(UserError, match="git remote add origin"):
        facewright("push", "-C", root, "--commit", "First")


def test_a_workers_copy_follows_the_origin_and_keeps_what_it_recorded(make, tmp_path, monkeypatch):
    root = make("ws", tmp_path / "remote")
    monkeypatch.setenv("FACEWRIGHT_CACHE", str(tmp_path / "worker"))
    with pytest.raises(UserError, match="not shared yet"):
        Address.of(Workspace(root))
    (root / "resolved.yaml").write_text("ingest.shards: 2\n")
    (root / "scratch").mkdir()
    with (root / ".dvcignore").open("a") as ignored:
        ignored.write("/scratch\n")
    (root / "signoffs.jsonl").write_text("first\nmistaken\n")
    facewright("push", "-C", root, "--commit", "First")
    address = Address.of(Workspace(root))
    with cloned(address) as (copy, _):
        assert not (copy.root / "scratch").exists()
        assert load_key(copy, unpinned_settings(copy).release.key_fingerprint)
        (copy.root / "signoffs.jsonl").write_text("first\nmistaken\nthe worker's\n")
        (copy.root / "history").mkdir()
        (copy.root / "history/run.json").write_text("{}")
        copy.params.write_text("unpushed: true\n")
        commit(copy, "Never pushed")
        (copy.root / ".git/index.lock").touch()

    (root / "resolved.yaml").unlink()
    (root / "signoffs.jsonl").write_text("first\nthe reviewer's\n")
    with (root / "conf/config.yaml").open("a") as config:
        config.write("rounds: 1\n")
    with pytest.raises(UserError, match="differs from the origin's"):
        Address.of(Workspace(root))
    facewright("push", "-C", root, "--commit", "Second")
    with cloned(address) as (copy, _):
        assert unpinned_settings(copy).rounds == 1
        assert not copy.resolved.exists()
        assert (copy.root / "signoffs.jsonl").read_text() == "first\nthe reviewer's\nthe worker's\n"
        assert uncommitted(copy) == ["history/run.json", "signoffs.jsonl"]
        assert copy.root.stat().st_mode & 0o077 == 0

    git(root, "remote", "set-url", "origin", "https://token@example.invalid/faces.git")
    with pytest.raises(UserError, match="holds a credential") as refusal:
        Address.of(Workspace(root))
    assert "token" not in str(refusal.value)

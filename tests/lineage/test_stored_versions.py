"""`verify`, `pull` of a version, and `prune`."""

import hashlib
import shutil

import pytest

from facewright.cluster.stores import open_store
from facewright.errors import UserError
from facewright.lineage.history import History
from facewright.lineage.records import Pruning, save_record
from facewright.lineage.verify import verify
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import open_store as open_mlflow
from facewright.workspace.objects import md5, object_name


def flip(file):
    file.chmod(0o644)
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def files_of(ws, *runs):
    """Map each object's name to the paths that it stands for."""
    store, files = History.read(Workspace(ws.root)).store, {}
    for out in {out for run in runs for out in run.version.files.items()}:
        for path, digest in [out, *store.contents(*out).items()]:
            files.setdefault(object_name(digest), set()).add(path)
    return files


def names_under(folder):
    return {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}


def test_one_flipped_byte_in_any_copy_is_named(ws, tmp_path):
    runs = ws.add(rounds=[{}]), ws.add(rounds=[{}])
    ws.use_remote(tmp_path / "remote")
    ws.json("pull", "latest")
    ws.json("push")
    (remote,) = tmp_path.glob("remote/workspaces/*")
    stored = files_of(ws, *runs).items()
    copies = {at / name: paths for at in (ws.root / ".dvc/cache", remote) for name, paths in stored}
    copies |= {ws.root / "out" / name: {f"out/{name}"} for name in names_under(ws.root / "out")}
    history = History.read(Workspace(ws.root))
    for file, paths in copies.items():
        flip(file)
        problems = verify(history, [], local=False).problems
        assert {(x.file, x.problem, x.place) for x in problems} == {
            (path, "altered", str(file)) for path in paths
        }
        flip(file)
    assert ws.json("verify")["passed"]


def test_missing_and_added_files_are_named_and_pull_repairs(ws, tmp_path):
    first, _ = ws.add(), ws.add()
    ws.use_remote(tmp_path / "remote")
    ws.json("pull", "latest")
    weights = History.read(Workspace(ws.root)).store.file(
        "x", first.version.files["out/model"], "model.onnx"
    )
    weights.rename(tmp_path / "aside")
    (ws.root / "out/release/faces").rename(ws.root / "out/release/other")
    found = {(x["file"], x["problem"]) for x in ws.json("verify")["problems"]}
    assert found == {
        ("out/model/model.onnx", "missing"),
        ("out/release/faces", "missing"),
        ("out/release/other", "added"),
    }
    assert (ws.call("verify").exit_code, ws.call("verify", "v2").exit_code) == (1, 0)
    (tmp_path / "aside").rename(weights)
    ws.json("push")
    flip(weights)
    ws.json("pull", "v1")
    assert ws.json("verify")["passed"]


def test_pull_restores_any_version_and_loses_nothing(ws, photos, tmp_path):
    first, second = ws.add(rounds=[{}]), ws.add(photos[1:])
    ws.json("pull", second.id[:8])
    (ws.root / "out/model/model.onnx").write_bytes(b"tuned by hand")
    with pytest.raises(UserError, match=r"model.onnx: changed since"):
        ws.call("pull", "v1")
    assert ws.json("pull", "v1", "--out", tmp_path / "one")["version"] == first.version.id
    assert (ws.root / "out/model/model.onnx").read_bytes() == b"tuned by hand"
    ws.json("pull", first.version.id, "--force")
    assert (ws.root / "out/model/model.onnx").read_bytes() == b"train of run 1"
    assert not (ws.root / "out/rounds/2").exists()
    here, there = (
        {name: md5(root / "out" / name) for name in names_under(root / "out")}
        for root in (ws.root, tmp_path / "one")
    )
    assert here == there
    assert History.read(Workspace(ws.root)).present.id == first.version.id


@pytest.fixture(params=["folder", "s3"])
def remote_url(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "remote")
    return f"s3://{request.getfixturevalue('bucket')}/faces"


def test_prune_frees_only_what_nothing_depends_on(ws, photos, remote_url):
    model = ws.add()
    trial, tagged, present = (ws.add(photos[n:], whole=False) for n in (1, 2, 3))
    ws.use_remote(remote_url)
    ws.json("pull", tagged.id)
    ws.git("add", "dvc.lock", "params.yaml")
    ws.commit()
    ws.json("pull", present.id)
    ws.json("push")
    needed = files_of(ws, model, tagged, present).keys()
    doomed = files_of(ws, trial).keys() - needed
    whole = open_store(remote_url)
    whole.write(theirs := f"workspaces/another/{min(doomed)}", b"another workspace's")
    unknown = object_name(ws.store(b"of a run that no record here names"))
    before = whole.names(), names_under(ws.root / ".dvc/cache")

    plan = ws.json("prune")
    assert (plan["freed"], plan["local"], plan["remote"]) == (
        [trial.version.id],
        *[len(doomed)] * 2,
    )
    assert before == (whole.names(), names_under(ws.root / ".dvc/cache"))
    ws.json("prune", "--yes")
    assert names_under(ws.root / ".dvc/cache") == {*needed, unknown}
    assert {x.split("/", 2)[2] for x in whole.names() if x != theirs} == needed
    assert whole.read(theirs)
    assert ws.json("verify")["passed"]
    assert [ws.json("prune")[key] for key in ("freed", "local", "remote")] == [[], 0, 0]
    with pytest.raises(UserError, match="pruned by"):
        ws.call("pull", trial.id)
    assert [x["id"] for x in ws.json("lineage", "--person", "Ada")["unread"]] == [trial.id]


def test_prune_in_a_stale_clone_keeps_what_newer_models_need(ws, tmp_path):
    ws.use_remote(tmp_path / "remote")
    ws.add(rounds=[{}], whole=False)
    ws.commit()
    clone = ws.clone(tmp_path / "clone")
    ws.add(rounds=[{}])
    ws.commit()
    ws.json("push")
    assert clone.json("prune", "--yes")["remote"] == 0
    assert clone.json("verify")["passed"]


def test_prune_stops_if_it_cannot_tell_what_must_stay(ws):
    model, _ = ws.add(), ws.add(whole=False)
    (ws.root / ".dvc/cache" / object_name(model.version.files["out/model"])).unlink()
    before = ws.objects()
    with pytest.raises(UserError, match="Nothing was pruned"):
        ws.call("prune", "--yes")
    assert ws.objects() == before


def test_prune_leaves_a_cache_that_others_may_share(ws, tmp_path):
    ws.add(whole=False)
    shared = shutil.move(ws.root / ".dvc/cache", tmp_path / "shared")
    (ws.root / ".dvc/config.local").write_text(f"[cache]\ndir = {shared}\n")
    before = names_under(shared)
    assert ws.json("prune", "--yes")["shared_cache"]
    assert names_under(shared) == before


def test_two_models_that_registries_numbered_alike_are_both_kept_and_verified(ws):
    on_a_laptop, on_a_server = ws.add(), ws.add()
    save_record(ws.root, on_a_server.model_copy(update={"model": on_a_laptop.model}))
    for run in on_a_laptop, on_a_server:  # with no release to hold them
        record = {x.id: x for x in History.read(Workspace(ws.root)).runs}[run.id]
        save_record(ws.root, record.model_copy(update={"steps": record.steps[:-1]}))
    assert ws.json("prune")["freed"] == []
    assert len([x for x in ws.json("verify")["verified"] if x.startswith("models:/")]) == 2


def test_a_model_that_is_registered_again_after_its_pruning_is_kept(ws):
    first = ws.add()
    first = first.model_copy(update={"steps": first.steps[:-1]})
    again = first.model_copy(update={"id": "again", "steps": first.steps[:-1]})
    save_record(ws.root, first)
    pruned = History.read(Workspace(ws.root)).runs[0].version.id
    save_record(ws.root, pruning := Pruning(id="pruning", versions=[pruned]))
    save_record(ws.root, again.model_copy(update={"at": pruning.at, "model": "models:/x/2"}))
    plan = ws.json("prune")
    assert (plan["freed"], list(plan["kept"].values())) == ([], [["models:/x/2"]])


def test_prune_stops_at_a_registered_model_whose_record_is_elsewhere(ws, tmp_path):
    ws.add(whole=False)
    ws.use_remote(tmp_path / "remote")
    client = open_mlflow(Workspace(ws.root))
    client.create_registered_model("faces")
    salt = hashlib.sha256((ws.root / "inputs/salt").read_bytes()).hexdigest()[:16]
    client.create_model_version("faces", "s3://x", tags={"salt": "another's", "dvc_hash": "a"})
    assert ws.json("prune")["freed"]
    client.create_model_version("faces", "s3://x", tags={"salt": salt, "dvc_hash": "b"})
    with pytest.raises(UserError, match=r"Nothing was pruned.*models:/faces/2"):
        ws.call("prune", "--yes")


def test_pull_spares_the_last_whole_copy(ws):
    _, second = ws.add(), ws.add()
    ws.json("pull", "v2")
    store = History.read(Workspace(ws.root)).store
    flip(store.file("out/model", second.version.files["out/model"], "model.onnx"))
    with pytest.raises(UserError, match=r"model.onnx: its copy in DVC's cache is altered"):
        ws.call("pull", "v1")
    assert (ws.root / "out/model/model.onnx").read_bytes() == b"train of run 2"

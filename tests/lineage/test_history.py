import pyarrow as pa
import pytest

from facewright.errors import UserError
from facewright.lineage.history import History
from facewright.lineage.licences import use_of
from facewright.lineage.records import save_record
from facewright.lineage.steps import Step, Summary, Version
from facewright.workspace.layout import Workspace
from facewright.workspace.signoffs import OptIn, sign


def test_runs_are_known_uncommitted_on_other_branches_and_after_deletion(ws):
    first = ws.add()
    ws.commit()
    ws.git("switch", "-qc", "trial")
    second = ws.add()
    ws.commit()
    ws.git("switch", "-q", "-")
    third = ws.add()
    (ws.root / f"history/{first.id}.json").unlink()
    runs = ws.json("lineage")["runs"]
    commits = [*ws.git("rev-parse", "HEAD", "trial").split(), None]
    assert [x["id"] for x in runs] == [first.id, second.id, third.id]
    assert [x["commit"] for x in runs] == commits


def test_a_lock_that_was_committed_without_its_record_is_a_version(ws):
    first = ws.add()
    ws.json("pull", "latest")
    (ws.root / f"history/{first.id}.json").unlink()
    assert [x["id"] for x in ws.json("lineage")["runs"]] == ["present"]
    ws.git("add", "dvc.lock", "params.yaml")
    ws.git("commit", "-qm", "Only the lock")
    ws.add()
    ws.json("pull", "v2")
    origin = ws.json("lineage", "HEAD")
    assert origin["data"] == first.version.files
    assert (origin["runs"][0]["by"], origin["runs"][0]["outcome"]) == ("Committer", "not recorded")


def test_stale_entries_of_a_lock_are_no_part_of_its_version():
    def step(name, deps, out):
        return Step(name=name, params={}, deps=deps, outs={name: out})

    steps = [step("a", {}, "new"), step("b", {"a": "old"}, "b"), step("c", {"b": "b"}, "c")]
    assert list(Version.of([*steps, step("d", {"a": "new"}, "d")]).coherent().steps) == ["a", "d"]


def test_every_kind_of_name_finds_the_model(ws, tmp_path):
    model = ws.add().version.steps["train"]
    ws.add()
    (tmp_path / "copy.onnx").write_bytes(b"train of run 1")
    names = "v1", "1", "models:/facewright/1", model.hash[:8], model.sha256, tmp_path / "copy.onnx"
    assert {ws.json("lineage", name)["hash"] for name in names} == {model.hash}
    assert ws.json("lineage", "candidate")["title"] == "models:/facewright/2"
    stages = [stage["name"] for stage in ws.json("lineage", "v1")["stages"]]
    assert (stages[0], stages[-1], "release" in stages) == ("preflight", "train", False)


@pytest.mark.parametrize("name", ["v9", "champion", "release", "abcdef0", "", "a b", "x.onnx"])
def test_an_unknown_name_is_refused(ws, name):
    ws.add()
    with pytest.raises(UserError, match="not in the history"):
        ws.call("lineage", name)


def test_a_number_that_two_registries_gave_is_refused(ws):
    ws.add()
    save_record(ws.root, ws.add().model_copy(update={"model": "models:/facewright/1"}))
    with pytest.raises(UserError, match="names several"):
        ws.call("lineage", "v1")


def test_an_edited_record_is_named(ws):
    file = ws.root / f"history/{ws.add().id}.json"
    file.write_text(file.read_text().replace("CC BY 4.0", "CC BY 3.0"))
    with pytest.raises(UserError, match=f"{file.name}: altered"):
        ws.call("verify")


def test_terms_follow_a_model_that_became_the_pack(ws):
    first = ws.add(licence="CC BY-NC 4.0")
    ws.add(pack=first.version.steps["train"].sha256)
    origin = ws.json("lineage", "v2")
    assert [x["teacher"][:22] for x in origin["rounds"]] == [
        "the pack (models:/face",
        "the student of round 2",
    ]
    assert origin["earlier"]["ingest"]["title"] == "models:/facewright/1"
    flagged = [x["terms"] for x in origin["licences"] if x["use"] == "non-commercial"]
    assert flagged == ["CC BY-NC 4.0"]
    assert "NON-COMMERCIAL" in ws.call("lineage", "v2").stdout


@pytest.mark.parametrize(
    ("use", "examples"),
    [
        ("non-commercial", "CC-BY-NC-SA-4.0|Research only|NonCommercial|not for commercial use"),
        ("non-commercial", "for academic use|Commercial use is prohibited|only for research"),
        ("as stated", "MIT|CC BY 4.0|Commercial licence from Acme Inc|GPL-2.0-only"),
        ("unknown", "|licence not known to Facewright"),
    ],
)
def test_terms_are_flagged_by_their_wording(use, examples):
    assert set(map(use_of, examples.split("|"))) == {use}


def test_overrides_and_opt_ins_are_named_with_who_made_them(ws):
    run = ws.add()
    choices = ws.store(b"choice,path,by,when\ndrop,Ada/1.jpg,Rita,May\ndrop,Bob/1.jpg,Rita,\n")
    store = History.read(Workspace(ws.root)).store
    decided = store.file("out/dataset", run.version.files["out/dataset"], "faces.parquet")
    chosen = {"choice": ["drop"], "chosen_by": ["Rita"], "chosen_when": ["May"]}
    ledger = pa.table({"path": ["Ada/1.jpg"], **chosen})
    dataset = ws.store({"faces.parquet": decided.read_bytes(), "decisions.parquet": ledger})
    changes = {
        "ingest": {"deps": run.version.steps["ingest"].deps | {"inputs/choices.csv": choices}},
        "deduplicate": {"params": {"pins.choices": "some"}, "outs": {"out/dataset": dataset}},
        "release": {"found": Summary(figures={"opted_in": 1})},
    }
    steps = [step.model_copy(update=changes.get(step.name)) for step in run.steps]
    save_record(ws.root, run.model_copy(update={"steps": steps}))
    sign(Workspace(ws.root), OptIn(action="opted in", by="Omar", reason="A trial"))
    sign(Workspace(ws.root), OptIn(action="opted in", data={"another": "one"}, reason="Not this"))
    origin = ws.json("lineage", "latest")
    assert origin["overrides"] == [{"by": "Rita", "choice": "drop", "count": 2, "last": "May"}]
    assert [(x["action"], x["by"]) for x in origin["approvals"]] == [("opted in", "Omar")]
    assert "drop chosen by Rita May" in ws.call("lineage", "--photo", "Ada/1.jpg").stdout


def test_paths_stay_out_of_the_page(ws, tmp_path):
    run = ws.add()
    params = {"audit": {"recognisers": {"other": "/home/ada/x.onnx"}, "sample": 7654}}
    steps = [*run.steps[:-1], run.steps[-1].model_copy(update={"params": params})]
    arguments = ["source.path=/home/ada/photos", "+attributes.sheets=[/home/ada/a]", "rounds=2"]
    save_record(ws.root, run.model_copy(update={"steps": steps, "arguments": arguments}))
    told = ws.call("lineage", "latest", "--out", tmp_path / "page", "--json").stdout
    for text in told, (tmp_path / "page/lineage.html").read_text():
        assert "/home/ada" not in text
        assert all(shown in text for shown in ("source.path=...", "rounds=2", "7654"))

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from facewright.cleaning.decisions import Reason
from facewright.errors import UserError
from facewright.lineage.records import save_record
from facewright.lineage.rows import Rows
from facewright.lineage.steps import Summary

QUIET = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]


def reached(journey, version):
    kinds = {x["hash"]: x["kind"] for x in journey["reached"]}
    mine = (x for x in journey["reached"] if version.id in x["versions"])
    return {x["kind"]: (list(x["uses"]), [kinds[y] for y in x["through"]]) for x in mine}


@given(
    st.lists(st.tuples(st.integers(0, 5), st.none() | st.text(max_size=2)), max_size=30), st.data()
)
def test_rows_are_those_of_a_plain_search(tmp_path_factory, rows, data):
    file = tmp_path_factory.getbasetemp() / "rows.parquet"
    schema = pa.schema({"id": pa.int64(), "text": pa.string()})
    pq.write_table(pa.Table.from_pylist([{"id": a, "text": b} for a, b in rows], schema), file, 4)
    ids = data.draw(st.sets(st.integers(0, 5), min_size=1))
    texts = data.draw(st.sets(st.sampled_from(["?", *(x for _, x in rows if x is not None)])))
    table = Rows(file)
    assert list(table.with_ids("id", ids)) == [n for n, x in enumerate(rows) if x[0] in ids]
    assert list(table.with_texts("text", texts)) == [n for n, x in enumerate(rows) if x[1] in texts]
    some = data.draw(st.permutations(range(len(rows))))[:5]
    nulls = [n for n, x in enumerate(rows) if x[1] is None]
    numbers = data.draw(st.permutations(range(len(nulls))))[:2]
    assert table.nulls("text", np.array(some), np.array(numbers)) == {
        row: number for number, row in enumerate(nulls) if row in some or number in numbers
    }
    assert [x["text"] for x in table.take(np.array(some), ["text"])] == [rows[n][1] for n in some]


def test_a_photo_dropped_in_round_two_reaches_the_model_through_the_teacher(ws):
    run = ws.add(rounds=[{}, {"Ada/1.jpg": Reason.OUTLIER}])
    journey = ws.json("lineage", "--photo", "Ada/1.jpg")
    assert reached(journey, run.version) == {
        "faces": (["holds"], []),
        "teacher": (["trained on"], []),
        **{kind: ([], ["teacher"]) for kind in ("dataset", "model", "generator", "release")},
    }
    story = "clean@2: dropped, too far from its label (0.500, threshold 0.250)"
    assert story in ws.call("lineage", "--photo", "Ada/1.jpg").stdout


def test_a_photo_that_nothing_learnt_from_goes_no_further(ws):
    run = ws.add(rounds=[{"Ada/1.jpg": Reason.OUTLIER}] * 2)
    for photo in ("Ada/1.jpg", "Ada/0.jpg"):
        assert list(reached(ws.json("lineage", "--photo", photo), run.version)) == ["faces"]
    held_out = reached(ws.json("lineage", "--person", "Cy"), run.version)
    assert (held_out["model"], "generator" in held_out) == ((["tested on"], []), False)


def test_a_removed_person_reaches_later_models_through_the_pack(ws, photos):
    others = [path for path in photos if not path.startswith("Ada")]
    first, clean = ws.add(), ws.add(others)
    heir = ws.add(others, pack=first.version.steps["train"].sha256)
    journey = ws.json("lineage", "--person", "Ada")
    assert [x["run"]["id"] for x in journey["versions"]] == [first.id]
    assert "model" not in reached(journey, clean.version)
    assert reached(journey, heir.version)["release"] == ([], ["model"])


def test_a_person_has_the_faces_that_cleaning_gave_them(ws, photos):
    moves = {path: "Ada" for path in photos if path.endswith("2.jpg") and "Ada" not in path}
    ws.add(rounds=[moves, {}])
    (stay,) = ws.json("lineage", "--person", "Ada")["versions"]
    assert {x["path"] for x in stay["photos"]} == {*photos[:3], *moves}
    (moved,) = ws.json("lineage", "--photo", "Bob/2.jpg")["versions"][0]["photos"]
    assert [x["identity"] for x in moved["decisions"]] == ["Ada", "Bob", "Bob"]


def test_a_photo_is_followed_by_content_through_a_renaming(ws, photos, tmp_path):
    ws.add()
    renamed = [path.replace("Ada/1", "Bob/7") for path in photos]
    ws.add(renamed, contents={"Bob/7.jpg": "Ada/1.jpg"})
    (tmp_path / "mailed.jpg").write_text("Ada/1.jpg")
    for name in ("Ada/1.jpg", "Bob/7.jpg", tmp_path / "mailed.jpg"):
        stays = ws.json("lineage", "--photo", name)["versions"]
        assert [[x["path"] for x in stay["photos"]] for stay in stays] == [
            ["Ada/1.jpg"],
            ["Bob/7.jpg"],
        ]


def test_a_clone_traces_back_without_data_and_forward_with_a_remote(ws, tmp_path):
    ws.add()
    ws.commit()
    clone = ws.clone(tmp_path / "clone")
    assert clone.json("lineage", "v1") == ws.json("lineage", "v1")
    with pytest.raises(UserError, match="neither here nor in the remote"):
        clone.call("lineage", "--person", "Ada")
    for each in (ws, clone):
        each.use_remote(tmp_path / "remote")
    ws.json("push")
    assert clone.json("lineage", "--person", "Ada") == ws.json("lineage", "--person", "Ada")
    for option in ("--person", "--photo"):
        with pytest.raises(UserError, match=r"found in none of the 1 recorded versions. Give"):
            clone.call("lineage", option, "Nobody")


def test_the_page_draws_the_graph_and_labels_stay_text(ws, photos, tmp_path):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    label = photos[-1].partition("/")[0]
    ws.add(licence="<b>Research only</b>")
    forward = ws.json("lineage", "--person", label, "--out", ws.root / "forward")
    backward = ws.json("lineage", "v1", "--out", tmp_path / "backward")
    assert "forward" not in ws.git("status", "--short")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        page.set_viewport_size({"width": 380, "height": 800})
        for answer, text, nodes in (
            (forward, label, len(forward["reached"]) + 1),
            (backward, "<b>Research only</b>", len(backward["stages"]) + 2),
        ):
            page.goto(f"file://{answer['page']}")
            assert page.locator("script, b").count() == 0
            assert text in page.locator("svg").text_content()
            assert text in "".join(page.locator("td").all_inner_texts())
            boxes = {tuple(x.bounding_box().values()) for x in page.locator("svg rect").all()}
            assert len(boxes) == nodes
            assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_teacher_that_a_later_run_keeps_on_carries_its_lessons(ws, photos):
    student = ws.add(whole=False).version.steps["teacher@2"]
    later = ws.add([path for path in photos if not path.startswith("Ada")])
    kept_on = {"sha256": student.sha256, "found": Summary(verdict="current")}
    steps = [x.model_copy(update=kept_on) if x.name == student.name else x for x in later.steps]
    save_record(ws.root, later.model_copy(update={"steps": steps}))
    journey = ws.json("lineage", "--person", "Ada")
    assert reached(journey, later.version)["model"] == ([], ["teacher"])
    assert ws.json("lineage", "v2")["earlier"]["teacher@2"]["hash"] == student.hash
    assert ws.json("prune")["freed"] == []

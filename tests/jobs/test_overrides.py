import numpy as np
import pytest

from facewright.attributes.config import AttributesConfig
from facewright.cleaning.choices import NO_CHOICES_YET
from facewright.cleaning.config import DeduplicateConfig
from facewright.errors import UserError
from facewright.jobs.clean import clean_vectors
from facewright.jobs.config import CleanSettings


@pytest.fixture
def clean(planted, tmp_path):
    def run(choices, vectors=planted[0], labels=planted[1], **settings):
        np.save(tmp_path / "E.npy", vectors)
        (tmp_path / "L.txt").write_text("\n".join(labels))
        (tmp_path / "choices.csv").write_text(NO_CHOICES_YET + choices)
        files = (tmp_path / name for name in ("E.npy", "L.txt", "out"))
        return clean_vectors(
            *files, overrides=tmp_path / "choices.csv", settings=CleanSettings(**settings)
        )

    return run


def changed(result):
    rows = result.decisions().to_pylist()
    return {
        row["path"]: (row["reason"], row["identity"]) for row in rows if row["reason"] != "kept"
    }


def test_a_person_overrules_outliers_moves_and_copies_and_the_ledger_says_who(clean):
    result = clean(
        "keep,0,,,Sam,2027-01-02\nkeep,10\nkeep,21\ndrop,30\nrelabel,40,,Person no 7\ndrop,999"
    )
    assert changed(result) == {
        0: ("kept_by_person", "Person no 0"),
        10: ("kept_by_person", "Person no 5"),
        21: ("kept_by_person", "Person no 2"),
        30: ("dropped_by_person", None),
        40: ("relabelled_by_person", "Person no 7"),
    }
    first = result.decisions().to_pylist()[0]
    assert (first["choice"], first["chosen_by"], first["chosen_when"]) == (
        "keep",
        "Sam",
        "2027-01-02",
    )
    assert first["score"] < first["threshold"]
    assert dict(result.summary())["Warning"].startswith("choices not applied: 1 (line 7)")


@pytest.mark.parametrize(
    ("choice", "identity"), [("", "Person no 19"), ("never_merge,,Twin,Person no 19", "Twin")]
)
def test_never_merge_undoes_a_merge(clean, planted, choice, identity):
    rows = clean(choice, labels=planted[1][:196] + ["Twin"] * 4).decisions().to_pylist()
    assert {(row["kept"], row["identity"]) for row in rows[196:]} == {(True, identity)}


def test_joining_labels_does_not_vouch_for_their_strangers(clean, planted):
    labels = ["Twin"] * 4 + planted[1][4:]
    rows = clean("relabel,,Twin,Person no 0", labels=labels).decisions().to_pylist()
    assert [row["identity"] for row in rows[:4]] == [None] + ["Person no 0"] * 3


def test_the_cap_and_a_lone_label_leave_chosen_faces_in(clean, planted):
    vectors, labels = planted[0].copy(), ["Lone"] * 2 + planted[1][2:]
    vectors[1], vectors[60] = vectors[0], 0
    choices = "".join(f"keep,{row}\n" for row in (0, 1, 51, 52, 53, 54, 60))
    result = clean(choices, vectors, labels, deduplicate=DeduplicateConfig(max_faces=3))
    kept = np.flatnonzero(result.decisions()["kept"][:60])
    assert (kept[:2].tolist(), kept[kept >= 50].tolist()) == ([0, 1], [51, 52, 53, 54])
    assert result.choices["overruled"] == 1


def test_choices_about_other_data_are_refused(clean, tmp_path):
    with pytest.raises(UserError, match="none of its choices names"):
        clean("drop,Ann/1.jpg,Ann")
    assert not (tmp_path / "out").exists()


def test_a_sheet_of_attributes_gives_a_warning_where_cleaning_falls_harder(clean, tmp_path):
    rng, people = np.random.default_rng(0), np.arange(40).repeat(10)
    vectors = rng.normal(size=(40, 128))[people] + 0.6 * rng.normal(size=(400, 128))
    vectors[:200:5] = rng.normal(size=(40, 128))
    rows = [f"p{person},{'FM'[person >= 20]}" for person in range(40)]
    (tmp_path / "people.csv").write_text("\n".join(["name,gender", *rows]))
    sheets = AttributesConfig(sheets=[str(tmp_path / "people.csv")])
    result = clean("", vectors, [f"p{person}" for person in people], attributes=sheets)
    assert [(x["kept"], x["verdict"]) for x in result.retention] == [(0.8, "harder"), (1, "even")]
    assert "kept 80.0% of the faces with gender female" in dict(result.summary())["Warning"]
    page = result.outputs["report"].read_text()
    assert "cleaned harder" in page
    assert "people.csv" not in page

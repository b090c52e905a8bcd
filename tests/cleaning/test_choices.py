import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.cleaning.choices import NO_CHOICES_YET, read_choices
from facewright.cleaning.review import Review
from facewright.data.spreadsheets import spreadsheet
from facewright.errors import UserError

PATHS = [
    "Ann/1.jpg",
    "Ann/2.jpg",
    "Zoë/1.jpg",
    "Zoë/2.jpg",
    "=1+1/1.jpg",
    "007/1.jpg",
    "Bo/bad.jpg",
]
IDS = {"Ann": 40, "Zoë": 30, "=1+1": 20, "007": 10, "Bo": 50}
LABELS = [path.partition("/")[0] for path in PATHS]
INPUTS = pa.table(
    {
        "path": PATHS,
        "label": LABELS,
        "identity_id": [IDS[label] for label in LABELS],
        "reason": [None] * 6 + ["no_face"],
    }
)


@pytest.fixture
def review(tmp_path):
    def of(text, header=NO_CHOICES_YET, inputs=INPUTS):
        (tmp_path / "choices.csv").write_text(header + text)
        return Review.of(read_choices(tmp_path / "choices.csv"), inputs)

    return of


def test_a_header_alone_is_no_choice(review):
    assert review("").overrides.keep.size == review("").unused.size == 0


def test_a_photo_beats_its_label_and_repeats_are_harmless(review):
    found = review(
        "drop,,Ann\nkeep,Ann/2.jpg\nkeep,Ann/2.jpg,Ann\nrelabel,,Zoë,007\nnever_merge,,Ann,'=1+1"
    ).overrides
    assert (found.drop.tolist(), found.keep.tolist()) == ([0], [1])
    assert found.labels(np.array([40, 40, 30, 30, 20, 10])).tolist() == [40, 40, 10, 10, 20, 10]
    assert found.joined.tolist() == [2, 3]
    assert found.never_merge == {(20, 40)}


def test_a_spreadsheets_spelling_finds_the_same_photos(review):
    text = "Drop;ann\\1.JPG;;;x\r\n;;;;\r\nNever merge;;7;zoe\u0308;\r\n;Ann/2.jpg;;;undecided\r\n"
    found = review(text, "\ufeffMy review\r\nChoice;Path;Label;Other label;Note\r\n")
    assert (found.overrides.drop.tolist(), found.overrides.never_merge) == ([0], {(10, 30)})
    assert found.spelt_out["path"].to_pylist() == ["Ann/1.jpg", None]
    assert found.spelt_out["Note"].to_pylist() == ["x", None]


def test_what_is_not_there_is_set_aside_and_kept(review):
    found = review(
        "drop,Ann/9.jpg\nkeep,Bo/bad.jpg\ndrop,,Cy\nnever_merge,,Ann,Cy\ndrop,Ann/1.jpg,Zoë\n"
        "relabel,Cy/1.jpg,Cy,Di\ndrop,Zoë/1.jpg"
    )
    assert found.details()["choices"]["unused_lines"] == [2, 3, 4, 5, 6, 7]
    assert found.overrides.drop.tolist() == [2]
    assert len(found.spelt_out) == 7


def test_rows_go_by_number_unless_their_label_has_shifted(review):
    rows = INPUTS.set_column(0, "path", pa.array(range(7)))
    found = review("drop,0,Ann\ndrop,3.0\ndrop,1,Zoë\ndrop,99\ndrop,-1", inputs=rows)
    assert found.overrides.drop.tolist() == [0, 3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("keep,Ann/1.jpg\ndrop,ann/1.jpg", "lines 2 and 3: make different choices"),
        ("relabel,,Ann,Zoë\nrelabel,,Ann,007", "lines 2 and 3: make different choices"),
        ("never_merge,,Zoë,Ann\nrelabel,,Ann,Zoë", "line 3: joins two labels"),
        ("never_merge,,Ann,ann", "line 2: never_merge names one label twice"),
        ("never_merge,Ann/1.jpg,Ann,Zoë", "line 2: never_merge is about two labels"),
        ("relabel,Ann/1.jpg,Ann,Zoey", "line 2: no face has the label"),
        ("relabel,Ann/1.jpg,Zoë", "line 2: relabel needs the new label"),
        ("keep,Ann/1.jpg,Ann,Zoë", "line 2: keep and drop take no"),
        ("keep,Ann/1.jpg\nkepe,Ann/2.jpg", "line 3: unknown choice"),
        ("drop,,,,Ann", "line 2: is about nothing"),
    ],
)
def test_a_mistake_is_named_by_its_line_and_names_nobody(review, text, message):
    with pytest.raises(UserError, match=message) as error:
        review(text)
    assert not [name for name in ("Ann", "Zo") if name in str(error.value).rpartition(".csv")[2]]


def test_the_ledger_is_not_taken_for_choices(review):
    with pytest.raises(UserError, match="has no column `choice`"):
        review("Ann/1.jpg,Ann,true\n", "path,label,kept\n")


@given(
    st.lists(st.text("ab'\"=+-@,;|#<é 0", max_size=6).map("{}x".format), min_size=1, unique=True)
)
def test_any_label_comes_back_from_a_saved_file(tmp_path_factory, labels):
    labels = list(dict.fromkeys(map(str.strip, labels)))
    file = tmp_path_factory.getbasetemp() / "any.csv"
    with spreadsheet(file) as add:
        add(pa.table({"choice": ["drop"] * len(labels), "label": labels}))
    assert read_choices(file).table["label"].to_pylist() == labels


def test_only_never_merge_may_name_a_test_sets_person_and_in_either_column(tmp_path):
    rows = "never_merge,,Ann,lfw:Cy\nnever_merge,,lfw:Cy,Zoë\ndrop,,lfw:Cy\n"
    (tmp_path / "choices.csv").write_text(NO_CHOICES_YET + rows)
    tested = pa.table({"label": ["lfw:Cy"], "identity_id": [99]})
    found = Review.of(read_choices(tmp_path / "choices.csv"), INPUTS, [tested])
    assert found.overrides.never_merge == {(40, 99), (30, 99)}
    assert found.unused.tolist() == [False, False, True]

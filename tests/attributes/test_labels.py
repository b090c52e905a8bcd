import csv
import shlex
from collections import Counter
from datetime import date

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from facewright.attributes.config import AttributesConfig
from facewright.attributes.labels import pin_labels, read_labels
from facewright.attributes.vocabulary import VOCABULARIES, as_numbers
from facewright.errors import UserError

CLEAN = "file,age,gender,race,glasses\n1.jpg,3-9,Male,East Asian,yes\n2.jpg,41,Female,White,no\n"
COLUMNS = {
    "path": ["1.jpg", "2.jpg"],
    "age": ["3-9", "41"],
    "gender": ["male", "female"],
    "glasses": ["yes", "no"],
    "race": ["east asian", "white"],
}
RESTORED = {"age": {"aliases": {"9-Mar": "3-9", "19-Oct": "10-19"}}}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffOur labels\n\n" + CLEAN.replace(",", ";").replace("\n", "\r\n;;;;\r\n"),
        CLEAN.upper().replace("JPG", "jpg"),
        "Image ID,Age Group,SEX,Ethnicity,Eyeglasses\n1.jpg,3 to 9,m.,east_asian,TRUE\n"
        "2.jpg,41.0,F,Caucasian,0\n",
        "2\nAge Male Race Eyeglasses\n1.jpg 03-09 1 EastAsian 1\n2.jpg 41 -1 white -1\n",
        ",file,age,gender,race,glasses\n0,1.jpg,3-9,man,East\xa0Asian,Y\n"
        "1,2.jpg,41 years,w,white,N\n",
    ],
)
def test_every_spelling_gives_the_same_labels(read, text):
    assert read(text) == COLUMNS


def test_a_spelling_that_is_not_known_is_kept_for_the_gate(read):
    found = read("label,gender,age,hat\na,1,young,perhaps\nb,n/a,unknown,?\n")
    assert [found[name] for name in ("gender", "age", "hat")] == [
        ["1", None],
        ["young", None],
        ["perhaps", None],
    ]


def test_a_date_of_birth_is_not_offered_a_span_of_ages(read):
    assert read("label,age\na,1985-03-09\n")["age"] == ["1985-03-09"]


def test_f_is_female_beside_m_and_false_beside_t(read):
    assert read("label,Female\na,F\nb,M\n")["gender"] == ["female", "male"]
    assert read("label,Female\na,F\nb,T\n")["gender"] == ["male", "female"]


def test_aliases_may_be_what_yaml_makes_of_them(read):
    aliases = {"gender": {"aliases": {0: "f", 1: "m"}}, "hat": {"aliases": {"Beret": True}}}
    found = read("label,gender,hat\na,1.0,beret\nb,0,no\n", **aliases)
    assert (found["gender"], found["hat"]) == (["male", "female"], ["yes", "no"])


def test_ages_are_numbers_or_spans(read):
    ages = read("label;age\na;(25, 32)\nb;more than 70\nc;under 3\nd;2,5\ne;9-3\nf;\n")["age"]
    assert ages == ["25-32", "70+", "0-2", "2.5", "9-3", None]
    np.testing.assert_array_equal(as_numbers(pa.array(ages)), [28.5, 70, 1, 2.5, np.nan, np.nan])


@pytest.mark.parametrize(
    ("written", "span"),
    [
        *[(text, "3-9") for text in ("9-Mar", "Mar-09", "03-Sep", "09. Mrz", "3/9/2024")],
        *[(text, "10-19") for text in ("19-Oct", "Oct-19", "Okt 19", "01.10.2019")],
    ],
)
def test_an_age_that_became_a_date_gets_its_line_cause_and_fix(read, written, span):
    text = f"Title\nfile,age\n1.jpg,20-29\n2.jpg,{written}\n"
    with pytest.raises(UserError, match="a spreadsheet turned into a date") as error:
        read(text)
    assert f'labels.csv, line 4: age "{written}"' in str(error.value)
    pasted = shlex.split(str(error.value).partition("map it: ")[2])
    assert pasted == [f'attributes.age.aliases={{"{written}": "{span}"}}']
    assert read(text, age={"aliases": {written: span}})["age"] == ["20-29", span]


def test_real_dates_in_a_workbook_get_the_same_message(tmp_path):
    book = openpyxl.Workbook()
    for row in [["file", "age"], ["1.jpg", date(2024, 3, 9)], ["2.jpg", date(2019, 10, 1)]]:
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    with pytest.raises(
        UserError, match=r'(?s)line 2: .*"2024-03-09": "3-9", "2019-10-01": "10-19"'
    ):
        read_labels(tmp_path / "labels.xlsx", AttributesConfig())


@pytest.mark.parametrize(
    ("text", "message", "settings", "columns"),
    [
        ("who,age\nAnn,3\n", "no column says which", {"columns": {"who": "label"}}, "label age"),
        (
            "1.jpg,31,m\n",
            "has no header, so what columns 1, 2 hold",
            {"columns": {1: "age", "labels.csv:2": "gender", "other.csv:2": "hat"}},
            "path age gender",
        ),
        (
            "file,sex,male\n1.jpg,m,1\n",
            "both hold gender",
            {"columns": {"male": ""}},
            "path gender",
        ),
        (
            "file,hat\n1.jpg,0\n2.jpg,-1\n",
            "line 3: hat has both -1 and 0",
            {"hat": {"aliases": {"-1": ""}}},
            "path hat",
        ),
    ],
)
def test_what_cannot_be_known_is_refused_until_a_setting_says(
    read, text, message, settings, columns
):
    with pytest.raises(UserError, match=message):
        read(text)
    assert list(read(text, **settings)) == columns.split()


def test_a_row_that_lost_a_cell_keeps_its_gender_and_nothing_misplaced(read):
    found = read("id,photos,flag,gender\na,424,0, m\nb,1, f,\nc,30,1,\n")
    assert found["gender"] == ["male", "female", None]
    assert (found["photos"], found["flag"]) == (["424", None, "30"], ["no", None, "yes"])


def test_a_list_without_a_header_is_named_by_its_file(read):
    assert read("a/1.jpg\t0\n", "01-Male.txt")["gender"] == ["female"]
    assert read("a/1.jpg\t1\n", "08-Wearing_Hat.txt")["hat"] == ["yes"]
    assert read("a/1.jpg\t1\n", "no_glasses.txt")["no_glasses"] == ["yes"]
    assert read("1.jpg 2880\n", "identity_CelebA.txt")["label"] == ["2880"]


def test_columns_of_the_user_keep_their_values(read):
    found = read("label,Line,Home Town,Smiling,pose\na,007,Köln,-1,-30\n")
    expected = {"line_column": ["007"], "home_town": ["Köln"], "smiling": ["no"], "yaw": ["-30"]}
    assert found == {"label": ["a"], **expected}


def test_a_name_beside_photos_is_not_lost(tmp_path):
    (tmp_path / "a.csv").write_text("path,age,Name\n1.jpg,3,Ann\n")
    assert pin_labels([tmp_path / "a.csv"], AttributesConfig())["name"].to_pylist() == ["Ann"]


def test_a_sheet_that_would_add_nothing_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("file,label\n1.jpg,with_mask\n")
    with pytest.raises(UserError, match="but no attribute"):
        pin_labels([tmp_path / "a.csv"], AttributesConfig())
    pinned = pin_labels([tmp_path / "a.csv"], AttributesConfig(columns={"label": "mask"}))
    assert pinned["mask"].to_pylist() == ["yes"]


@pytest.mark.parametrize("columns", ["age,hat_model_labelled", "hat,hat_model_labelled"])
def test_a_mark_needs_its_attribute_and_true_or_false(tmp_path, columns):
    flag = "true" if columns.startswith("age") else "maybe"
    (tmp_path / "a.csv").write_text(f"file,{columns}\n1.jpg,1,{flag}\n")
    with pytest.raises(UserError, match="must say true or false"):
        pin_labels([tmp_path / "a.csv"], AttributesConfig())


@pytest.mark.parametrize("name", ["race", "gender"])
def test_no_model_may_infer_race_or_gender(name):
    with pytest.raises(ValueError, match="'age', 'hat', 'glasses' or 'mask'"):
        AttributesConfig(models={name: "model.onnx"})


@pytest.mark.parametrize(
    ("name", "keyed_by", "rows", "column", "first"),
    [
        ("fairface_label_val.csv", "path", 10_954, "age", "3-9"),
        ("vggface2_identity_meta.csv", "label", 9_131, "name", "14th_Dalai_Lama"),
        ("vggface2_09-Eyeglasses.txt", "path", 30_000, "glasses", "no"),
        ("identity_CelebA_head.txt", "path", 2_000, "label", "2880"),
        ("ijbc_1N_gallery_G1.csv", "path", 5_832, "face_x", "268"),
        ("pairs_CPLFW.txt", "path", 12_000, "same_person", "yes"),
        ("recordio/train.lst", "path", 6_771, "label", "113.000000"),
    ],
)
def test_every_published_sheet_loads(test_data, name, keyed_by, rows, column, first):
    labels = read_labels(test_data / "formats" / name, AttributesConfig(**RESTORED))
    assert (labels.keyed_by, len(labels.table)) == (keyed_by, rows)
    assert labels.table[column][0].as_py() == first
    for attribute in VOCABULARIES.keys() & labels.attributes:
        assert set(labels.table[attribute].to_pylist()) <= set(VOCABULARIES[attribute])


def test_fairface_keeps_its_counts_once_its_ages_are_mapped(test_data):
    file = test_data / "formats/fairface_label_val.csv"
    with pytest.raises(UserError, match='line 2: age "9-Mar" looks like a range'):
        read_labels(file, AttributesConfig())
    table = read_labels(file, AttributesConfig(**RESTORED)).table
    rows = list(csv.DictReader(file.read_text().splitlines()))
    for name in ("age", "gender", "race"):
        expected = Counter(row[name] for row in rows)
        assert list(Counter(table[name].to_pylist()).values()) == list(expected.values())
    assert not np.isnan(as_numbers(table["age"])).any()

import csv
import io
from datetime import date

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.data import sheet_rows
from facewright.data.sheets import read_sheet
from facewright.errors import UserError

CLEAN = "file,age,note\nann/007.jpg,3-9,\nbo/1.jpg,,two words\nzoë/1.jpg,41,x\n"
COLUMNS = {
    "file": ["ann/007.jpg", "bo/1.jpg", "zoë/1.jpg"],
    "age": ["3-9", None, "41"],
    "note": [None, "two words", "x"],
}
SAVES = {
    "as it is": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r").rstrip(),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n,,\n\n"),
    "title": lambda text: "Our faces, 2024\n\n" + text,
    "padded title": lambda text: "Our faces,,\nExported:,2024-01-05,\n" + text,
    "Excel's hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "empty edges": lambda text: "".join(f",{line},,\n" for line in text.splitlines()),
    "short rows": lambda text: text.replace(",\n", "\n"),
    "comments": lambda text: "# made by us\n" + text + "# the end, really\n",
    "totals": lambda text: text + "Total,41,\n",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("sheets") / "sheet.csv"

    def read(text):
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_sheet(file)

    return read


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_table_reads_the_same_however_it_was_saved(read, save):
    sheet = read(save(CLEAN))
    assert sheet.has_header
    assert sheet.table.to_pydict() == COLUMNS


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_a_list_without_a_header_keeps_its_first_row(read, save):
    sheet = read(save(CLEAN.split("\n", 1)[1]))
    assert not sheet.has_header
    assert sheet.table.to_pydict() == dict(zip("012", COLUMNS.values(), strict=True))


CELL = st.text("ab,;|\t\"'\n é", max_size=6).map(lambda text: f"a{text}z")


@given(
    st.lists(st.tuples(CELL, CELL), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.integers(150, 250),
)
def test_a_table_reads_back_as_the_csv_module_wrote_it(read, cells, separator, block):
    rows = [[f"{n}.jpg", "plain", "row"] for n in range(12)] + [["x.jpg", *two] for two in cells]
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["path", "one", "two"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sheet_rows, "CHARACTERS_PER_BLOCK", block)
        sheet = read(text.getvalue())
    assert [list(row.values()) for row in sheet.table.to_pylist()] == rows
    breaks = ["".join(row).count("\n") + 1 for row in rows]
    assert sheet.lines.tolist() == [2 + sum(breaks[:n]) for n in range(len(rows))]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("2\nBald Male \n1.jpg -1  1\n2.jpg  1 -1\n", ["0", "Bald", "Male"]),
        ("2\nimg_name Bald\n1.jpg -1\n2.jpg  1\n", ["img_name", "Bald"]),
        ("2\nEyeglasses\n1.jpg -1\n2.jpg  1\n", ["0", "Eyeglasses"]),
        ("Our list of file names\npath label\n1.jpg 7\n2.jpg 7\n", ["path", "label"]),
        ("# path label\n1.jpg 7\n2.jpg 7\n", ["path", "label"]),
        ("who,site\nAnn,Oslo\nBo,Rome\n", ["who", "site"]),
        ("shot,2019,2020\n1.jpg,1,0\n2.jpg,0,1\n", ["shot", "2019", "2020"]),
        ("n001,m\nn002,f\n", ["0", "1"]),
        ("Ann,f\nEve,f\n", ["0", "1"]),
        ("path\nann/1.jpg\nbo/1.jpg\n", ["path"]),
        ("path\nAnn Lee/1.jpg\nBo Li/1.jpg\n", ["path"]),
        ("Ann Lee/1.jpg\nBo Li/1.jpg\n", ["0"]),
        ("path;yaw\n1.jpg;1,5\n2.jpg;2,5\n", ["path", "yaw"]),
        ("path,age\n1.jpg,3\npath,age\n2.jpg,4\n", ["path", "age"]),
        ("path,age\n,(years)\n1.jpg,3\n2.jpg,4\n", ["path", "age"]),
    ],
)
def test_header_and_data_are_told_apart(read, text, columns):
    table = read(text).table
    assert (table.column_names, len(table)) == (columns, 2)


def test_a_header_alone_is_an_empty_table(read):
    assert read("path,age\n").table.to_pydict() == {"path": [], "age": []}


def test_a_column_is_found_in_any_spelling(read):
    sheet = read("File Name,CLASS-ID\n1.jpg,1\n")
    assert [sheet.find("path", "filename"), sheet.find("class_id")] == ["File Name", "CLASS-ID"]
    assert sheet.find("age") is None


def test_a_workbook_gives_its_largest_sheet_with_row_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    page = book.create_sheet()
    for row in [[], ["Faces"], ["id", "age", "hat"], [7, date(2024, 3, 9), True], [], [8, 2.5]]:
        page.append(row)
    book.save(tmp_path / "book.XLSX")
    sheet = read_sheet(tmp_path / "book.XLSX")
    expected = {"id": ["7", "8"], "age": ["2024-03-09", "2.5"], "hat": ["TRUE", None]}
    assert (sheet.table.to_pydict(), sheet.lines.tolist()) == (expected, [4, 6])


def test_parquet_becomes_text_without_its_pictures(tmp_path):
    columns = {
        "path": [" a ", ""],
        "n": [1, None],
        "box": [[1.5, 2.0], None],
        "jpg": [b"\xff", b""],
    }
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    expected = {"path": ["a", None], "n": ["1", None], "box": ["1.5 2", None]}
    assert read_sheet(tmp_path / "t.parquet").table.to_pydict() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n,,\n", "is empty"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN + "Lee, Jo/1.jpg,3,x\n", "line 5: has 4 cells where the table has 3"),
        ("path,yaw\n1.jpg,1,5\n2.jpg,2,5\n", "line 2: has 3 cells"),
        ("path hat mask\n1.jpg 1 0\n2.jpg 1\n3.jpg 0 0\n4.jpg 0 0\n", "line 3: has 2 cells"),
        ("2\nBald\n1.jpg 1 1 1\n2.jpg 1 1 1\n", "line 3: has 4 cells"),
        ("2\nBald Male Stray\n1.jpg 1 -1\n2.jpg 1 1\n", "line 2: .* a name too many"),
        ("Bald Stray Male\n1.jpg 1 -1\n2.jpg 1 1\n", "line 1: .* a name too many"),
        ("2\nBald\tMale\tStray\n1.jpg\t1\t-1\n2.jpg\t1\t1\n", "a name too many"),
        (CLEAN.replace("two", '"two'), "line 3: a quote opens"),
        ("path,Age,age\n1.jpg,1,2\n", "columns 2 and 3 have the same name"),
    ],
)
def test_a_bad_table_is_refused_with_its_line_and_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["text.xlsx", "text.parquet", "absent.csv", "."])
def test_a_file_that_is_no_table_is_refused(tmp_path, name):
    if name.startswith("text"):
        (tmp_path / name).write_text(CLEAN)
    with pytest.raises(UserError, match="CSV"):
        read_sheet(tmp_path / name)


def test_a_person_called_id_does_not_turn_the_rows_above_into_titles(tmp_path):
    (tmp_path / "gender.csv").write_text("Ann,f\nBob,m\nId,f\nCem,m\nDee,f\n")
    sheet = read_sheet(tmp_path / "gender.csv")
    assert sheet.table["0"].to_pylist() == ["Ann", "Bob", "Id", "Cem", "Dee"]

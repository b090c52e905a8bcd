from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from facewright.errors import UserError
from facewright.jobs.labels import read_labels

NAMES = ["Zoë Müller", "Ann Lee", "Ann Lee", "007"]
LINES = "\n".join(NAMES)


def read(file, rows=4):
    return read_labels(file, rows, Path("E.npy")).to_pylist()


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("l.txt", LINES, NAMES),
        ("l.txt", "\ufeff" + LINES.replace("\n", " \r\n") + "\r\n\r\n", NAMES),
        ("l.txt", "\n" + LINES.replace("\n", "\n\n"), NAMES),
        ("l.txt", f"Label\n{LINES}\n", NAMES),
        ("l.txt", "3\n3.0\n-1\n03\n", ["3", "3", "-1", "03"]),
        ("l.txt", "Lee, Ann\nLee, Ann\nNg, Bo\nNg, Bo", ["Lee, Ann"] * 2 + ["Ng, Bo"] * 2),
        ("l.txt", "Id\nBo\nId\n# 1", ["Id", "Bo", "Id", "# 1"]),
        ("l.txt", "a\n\nb\nb\n\n", ["a", "", "b", "b"]),
        ("l.txt", "a/1.jpg 0\na/2.jpg 0\nb/1.jpg 1\nb/2.jpg 1", ["0", "0", "1", "1"]),
        ("l.csv", LINES, NAMES),
        ("l.csv", 'label\n"Lee, Ann"\n"Bo ""B"""\n""\nCy', ["Lee, Ann", 'Bo "B"', "", "Cy"]),
        ("l.csv", "id;person\n" + "".join(f"{n};{x}\n" for n, x in enumerate(NAMES)), NAMES),
    ],
)
def test_text_gives_a_label_for_each_row(tmp_path, name, text, expected):
    (tmp_path / name).write_bytes(text.encode())
    assert read(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array(NAMES), NAMES),
        (np.array([name.encode() for name in NAMES]), NAMES),
        (np.array([[5], [5], [2**40], [0]], ">i8"), ["5", "5", str(2**40), "0"]),
        (np.array([1, 1, np.nan, 2], np.float32), ["1", "1", "", "2"]),
    ],
)
def test_an_array_gives_its_values_as_text(tmp_path, array, expected):
    np.save(tmp_path / "l.npy", array)
    assert read(tmp_path / "l.npy") == expected


@pytest.mark.parametrize("header", [[], ["label"]])
def test_a_workbook_needs_no_header(tmp_path, header):
    book = openpyxl.Workbook()
    for cell in header + NAMES:
        book.active.append([cell])
    book.save(tmp_path / "l.xlsx")
    assert read(tmp_path / "l.xlsx") == NAMES


def test_the_table_that_embed_writes_gives_its_labels(tmp_path):
    table = pa.table({"path": list("abcd"), "label": NAMES, "box": [[0.0, 1.0]] * 4})
    pq.write_table(table, tmp_path / "faces.parquet")
    assert read(tmp_path / "faces.parquet") == NAMES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("l.txt", b"a\na\nb\n\n", "has 3 labels, but E.npy has 4 rows"),
        ("l.txt", b"label\na\na\nb\n", "has 3 labels"),
        ("l.txt", b"a\na\nb\nb\nb", "has 5 labels"),
        ("l.txt", b"", "has 0 labels"),
        ("l.txt", LINES.encode("latin-1"), "not UTF-8"),
        ("l.txt", "a\na\nb\nb".encode("utf-16-le"), "not UTF-8"),
        ("l.csv", b"a,x\na,x\nb,y\nb,x", "no column is clearly the labels"),
        ("l.npy", b"a\na\nb\nb", "not a .npy file"),
    ],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        read(tmp_path / name)

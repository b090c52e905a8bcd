import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from facewright.errors import UserError
from facewright.sources.listing import list_source


def save(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return file


def rows(photos, line='"{path}",{label}\n'):
    fields = ({"path": x, "windows": x.replace("/", "\\"), "label": x[0]} for x in photos)
    return "".join(line.format(**field) for field in fields)


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        ("a.csv", "path,label\n", '"{path}",{label}\n'),
        ("a.csv", "\ufeffOur photos\r\n\r\nIdentity;File Name\r\n", "{label}.0;{windows}\r\n\r\n"),
        ("a.tsv", "", "./{path}\t{label}\n"),
        ("a.tsv", "", "{label}\t{path}\n"),
        ("a.lst", "", "5\t{label}.000000\t{windows}\n"),
        ("a.lst", "", "1\t{path}\t{label}\n"),
        ("a.csv", "file\n", '"{path}"\n'),
        ("a.csv", "path,label\n", '"D:\\old\\{windows}",{label}\n'),
    ],
)
def test_a_list_equals_its_folder(folder, photos, load, expected, name, header, line):
    assert load(save(folder.parent / name, header + rows(photos, line))) == expected


def test_parquet_with_absolute_paths_leaves_no_machine_path(folder, photos, load, expected):
    columns = {"path": [str(folder / x) for x in photos], "label": [float(x[0]) for x in photos]}
    file = folder.parent / "a.parquet"
    pq.write_table(pa.table(columns | {"box": [[1, 2, 3, 4]] * len(photos)}), file)
    assert load(file) == expected
    assert list_source(file)["box"][0].as_py() == [1, 2, 3, 4]
    assert "far/away" not in str(list_source(file).to_pylist())


@pytest.mark.parametrize("place", ["photos", ".", "..", "anno", "../anno", "photos/meta"])
def test_the_photos_are_found_near_the_list(folder, photos, load, expected, place):
    assert load(save(folder.parent / place / "a.csv", "path,label\n" + rows(photos))) == expected


def test_accents_and_spaces_in_another_form_mean_the_same(folder, load):
    file = save(folder / "a.csv", "path,label\n1/B e\u0301.jpg,Zoe\u0308\xa0Lee\n")
    assert load(file) == {"1/B é.jpg": ("Zoë Lee", "1/B é.jpg".encode() * 40)}


def test_two_folders_that_both_fit_are_not_chosen_between(folder, photos):
    shutil.copytree(folder, folder.with_name("aligned"))
    with pytest.raises(UserError, match=r"both in .*aligned and in .*photos"):
        list_source(save(folder.parent / "a.csv", "path,label\n" + rows(photos)))


def test_repeated_and_missing_photos_each_get_a_row(folder, load):
    text = "path,label\n1/a.jpg,Ann\n1\\a.jpg,Ann\n1/a.jpg,Bob\n1/gone.jpg,Ann\n3/a.jpg,\n"
    assert load(save(folder / "a.csv", text)) == {
        "1/a.jpg": ("Ann", b"1/a.jpg" * 40),
        "1/a#2.jpg": ("Ann", "listed_twice"),
        "1/a#3.jpg": ("Bob", b"1/a.jpg" * 40),
        "1/gone.jpg": ("Ann", "unreadable"),
        "3/a.jpg": ("", b"3/a.jpg" * 40),
    }


@pytest.mark.parametrize(
    ("header", "cells", "column", "wanted"),
    [
        ("x1;y1;x2;y2", "1,5;2;11;22", "box", [1.5, 2, 11, 22]),
        ("FACE_X;FACE_Y;FACE_WIDTH;FACE_HEIGHT", "1;2;10;20", "box", [1, 2, 11, 22]),
        ("x_1;y_1;width;height", "1;2;10;20", "box", [1, 2, 11, 22]),
        ("box", "[1, 2, 11, 22]", "box", [1, 2, 11, 22]),
        ("x1;y1;x2;y2;x3;y3;x4;y4;x5;y5", "0;1;2;3;4;5;6;7;8;9", "landmarks", [*range(10)]),
    ],
)
def test_boxes_and_landmarks_are_read_where_given(folder, header, cells, column, wanted):
    text = f"path;label;{header}\n1/a.jpg;A;{cells}\n3/a.jpg;B{';' * (cells.count(';') + 1)}\n"
    listing = list_source(save(folder / "a.csv", text)).select(["box", "landmarks"]).to_pydict()
    assert listing == {"box": [None] * 2, "landmarks": [None] * 2, column: [wanted, None]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n1/a.jpg,A\n,B\n", "line 3: the path is empty"),
        ("path,label,x,y,w,h\n1/a.jpg,A,1,2,,4\n", "line 2: a box must be 4 numbers"),
        ("path,label,x1,y1,x2,y2\n1/a.jpg,A,50,50,20,20\n", "line 2: the box has no area"),
        ("1/a.jpg 4 5\n3/a.jpg 4 5\n", "may be the label"),
        ("1/a.jpg 3/a.jpg 1\n3/a.jpg 7/a.jpg 0\n", "2 columns hold paths"),
        ("path,label\nelsewhere/a.jpg,A\n", "such as elsewhere/a.jpg, are not in"),
        ("path,label\n", "no column holds the paths"),
    ],
)
def test_an_unclear_list_is_refused_with_its_cause(folder, text, message):
    with pytest.raises(UserError, match=message):
        list_source(save(folder / "a.csv", text))


def beside_one_photo(file, photo, folder):
    save(folder / photo, "x")
    return shutil.copy(file, folder)


@pytest.mark.parametrize(
    ("name", "photo", "label", "count", "box"),
    [
        ("identity_CelebA_head.txt", "000001.jpg", "2880", 2000, None),
        ("ijbc_1N_gallery_G1.csv", "img/116262.jpg", "1", 5832, [268, 32, 308, 79]),
        ("recordio/train.lst", "Bruce_Springsteen/Bruce_Springsteen_0002.png", "113", 6771, None),
        ("fairface_label_val.csv", "val/1.jpg", "", 10954, None),
    ],
)
def test_published_lists_load(test_data, tmp_path, name, photo, label, count, box):
    listing = list_source(beside_one_photo(test_data / "formats" / name, photo, tmp_path))
    first = next(row for row in listing.to_pylist() if not row["reason"])
    assert (len(listing), first["path"], first["label"], first["box"]) == (count, photo, label, box)


def test_an_attribute_list_is_not_taken_for_two_people(test_data, tmp_path):
    file = test_data / "formats/vggface2_09-Eyeglasses.txt"
    with pytest.raises(UserError, match="do not name people"):
        list_source(beside_one_photo(file, "n000002/0032_01.jpg", tmp_path))


def test_vggface2s_boxes_name_photos_without_their_extension(folder, load, expected):
    boxes = folder.parent / "bb_landmark/loose_bb_train.csv"
    boxes.parent.mkdir()
    boxes.write_text('NAME_ID,X,Y,W,H\n"1/a",1,2,30,40\n"3/a",5,6,70,80\n')
    assert load(boxes) == {path: expected[path] for path in ("1/a.jpg", "3/a.jpg")}
    assert list_source(boxes)["box"].to_pylist() == [[1, 2, 31, 42], [5, 6, 75, 86]]

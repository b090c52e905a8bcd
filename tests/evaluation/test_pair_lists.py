import csv
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.errors import UserError
from facewright.evaluation.pair_lists import read_pair_list
from facewright.evaluation.pair_photos import pair_faces

PAIRS = [
    ("Ann/Ann_0001.jpg", "Ann/Ann_0002.jpg", True),
    ("Ann/Ann_0001.jpg", "Bo/Bo_0002.JPG", False),
    ("Zoë/Zoë_0001.png", "Zoë/Zoë_0002.png", True),
    ("Bo/Bo_0001.jpg", "Zoë/Zoë_0001.png", False),
]
LFW = "Ann\t1\t2\nAnn\t1\tBo\t2\nZoë\t1\t2\nBo\t1\tZoë\t1\n"
TABLE = "".join(f"{a},{b},{int(same)}\n" for a, b, same in PAIRS)
HALVES = "".join(f"{p.split('/')[1]} {int(same)}\n" for *two, same in PAIRS for p in two)
ODD_NAMES = ["Lee, Jo/a b.jpg", "O'Neil; 2/1.jpg", "007/1.jpg"]


def touch(images, paths):
    for path in paths:
        (images / path).parent.mkdir(parents=True, exist_ok=True)
        (images / path).touch()


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("pairs") / "images"
    touch(root, [path for *two, _ in PAIRS for path in two] + ODD_NAMES)
    return root


def read(images, text):
    file = images.parent / "pairs.txt"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_pair_list(file)


def rows(images, text):
    listed = read(images, text)
    names = pair_faces(listed, images).images.to_pylist()
    return [(names[a], names[b], s) for (a, b), s in zip(listed.pairs.T, listed.same, strict=True)]


@pytest.mark.parametrize("form", [LFW, "2\t1\n" + LFW, "2\n" + LFW, TABLE, HALVES])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "Our pairs, 2024\n\nfirst second same\n" + text.replace("\n", "\n,,\n\n"),
        lambda text: text.translate(str.maketrans("\t, ", ";;;")).replace("\n", ";;\n"),
        lambda text: text.replace("\t", "  ").replace(",", " , ").rstrip(),
        lambda text: text.replace("/", "\\").upper(),
        lambda text: unicodedata.normalize("NFD", text),
        lambda text: text.replace("1\n", "1.0\n") + "# the end\n",
    ],
)
def test_every_form_reads_the_same_however_it_was_saved(images, form, save):
    assert rows(images, save(form)) == PAIRS


@given(
    st.lists(st.tuples(*[st.sampled_from(ODD_NAMES)] * 2, st.booleans()), max_size=8),
    st.sampled_from(",;\t| "),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_table_reads_back_as_the_csv_module_wrote_it(images, extra, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(PAIRS + extra)
    assert rows(images, text.getvalue()) == PAIRS + extra


def test_a_table_may_use_absolute_paths(images):
    assert rows(images, "".join(f"{images / a},{images / b},{s}\n" for a, b, s in PAIRS)) == PAIRS


def test_a_column_of_notes_is_ignored(images):
    assert rows(images, TABLE.replace("\n", ",checked twice\n")) == PAIRS


def test_people_named_by_numbers_keep_their_zeros(tmp_path):
    touch(tmp_path / "images", ["007/007_0001.jpg", "007/007_0002.jpg", "12/12_0001.jpg"])
    assert rows(tmp_path / "images", "007 1 2\n007 1 12 1\n" * 2)[:2] == [
        ("007/007_0001.jpg", "007/007_0002.jpg", True),
        ("007/007_0001.jpg", "12/12_0001.jpg", False),
    ]


def test_a_list_with_its_genuine_pairs_first_gets_both_kinds_in_every_fold(images):
    genuine = "".join(f"Ann_0001.jpg {n // 2 + 1}\nAnn_0002.jpg {n // 2 + 1}\n" for n in range(20))
    listed = read(images, genuine + "Ann_0001.jpg 0\nBo_0001.jpg 0\n" * 20)
    assert listed.same.tolist() == [True] * 20 + [False] * 20
    assert listed.folds.tolist() == [n // 2 for n in range(20)] * 2
    assert len(listed.photos) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no pairs"),
        ("Ann\t1\n" + LFW, "line 1: .* is not a pair"),
        ("Ann/Ann_0001.jpg,Bo/Bo_0001.jpg,maybe\n" + TABLE, "line 1: .* is not a pair"),
        (TABLE.replace("\n", ",1\n"), "line 1: .* is not a pair"),
        ("Cy\t1\n".join([LFW, LFW]), "line 5: .* is not a pair"),
        ("10\t300\n" + LFW, "line 1: the header promises 6,000 pairs, but 4 follow"),
        (LFW + "Ann 1 9\nCy 1 2\n", r"line 5: no photo 'Ann/Ann_0009'.*\(3 of the 9"),
        (TABLE + "Bo/Ann_0001.jpg,Ann/Ann_0002.jpg,0", "line 5: no photo"),
        (TABLE + "1.jpg,Ann/Ann_0002.jpg,0", "line 5: '1.jpg' could be"),
        (HALVES.split("\n", 1)[1], "line 1: this photo is not followed"),
        (HALVES + "Bo_0001.jpg 0", "line 9: this photo is not followed"),
        (LFW.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_list_is_refused_with_its_line_and_cause(images, text, message):
    with pytest.raises(UserError, match=message):
        rows(images, text)


@pytest.mark.parametrize("name", ["absent.txt", "images"])
def test_a_list_that_is_not_a_file_is_refused(images, name):
    with pytest.raises(UserError, match="Give a text file of pairs"):
        read_pair_list(images.parent / name)


def assert_people(listed, names):
    assert len(set(zip(listed.people, names, strict=True))) == len(set(names))
    assert len(set(listed.people)) == len(set(names))


def test_folders_that_are_not_people_give_way_to_the_genuine_pairs(images):
    listed = read(images, "x/1.jpg,x/2.jpg,1\nx/2.jpg,x/3.jpg,1\nx/1.jpg,x/4.jpg,0\n")
    assert_people(listed, "aaab")


@pytest.mark.parametrize(
    ("folder", "pose"),
    [(".", "profile"), ("Protocol", "profile"), ("Protocol/Split/FF", "frontal")],
)
def test_cfp_is_read_from_its_own_protocol_folders(tmp_path, folder, pose):
    for letter, kind in (("F", "frontal"), ("P", "profile")):
        paths = [f"Data/Images/00{n // 2}/{kind}/0{n % 2}.jpg" for n in range(4)]
        touch(tmp_path, [*paths, f"Protocol/Pair_list_{letter}.txt"])
        lines = [f"{number} ../{path}\r\n" for number, path in enumerate(paths, 1)]
        (tmp_path / f"Protocol/Pair_list_{letter}.txt").write_text("".join(lines))
        for fold, same, different in (("01", "1,2", "2,3"), ("02", "3,4", "4,1")):
            (split := tmp_path / f"Protocol/Split/F{letter}/{fold}").mkdir(parents=True)
            (split / "same.txt").write_text(same)
            (split / "diff.txt").write_text(different + "\n")
    listed = read_pair_list(tmp_path / folder)
    found = np.array(pair_faces(listed, tmp_path).images.to_pylist())
    assert found[listed.pairs[:, 1]].tolist() == [
        "Data/Images/000/frontal/01.jpg",
        f"Data/Images/001/{pose}/00.jpg",
    ]
    assert (listed.same.tolist(), listed.folds.tolist()) == ([True, False] * 2, [0, 0, 1, 1])
    assert len(listed.files) == 4 + len({pose, "frontal"})
    assert_people(listed, [path.split("/")[2] for path in found])


def test_lfw_has_its_official_folds(test_data):
    listed = read_pair_list(test_data / "lfw/pairs.txt")
    assert np.array_equal(listed.folds, np.arange(6000) // 600)
    assert np.array_equal(listed.same, np.arange(6000) % 600 < 300)
    assert len(listed.photos) == 7701
    assert_people(listed, [photo.split("/")[0] for photo in listed.photos])


def test_cplfw_has_ten_balanced_folds(test_data):
    file = test_data / "formats/pairs_CPLFW.txt"
    listed = read_pair_list(file)
    assert np.bincount(2 * listed.folds + listed.same).tolist() == [300] * 20
    assert listed.people.max() + 1 == len({x.rpartition("_")[0].lower() for x in listed.photos})

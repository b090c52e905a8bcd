import shutil

import pytest

from facewright.data.recordio import RecordWriter
from facewright.errors import UserError
from facewright.sources import records
from facewright.sources.listing import list_source

IMAGES = [(key, [[1, 3, 7][(key - 1) // 2]], b"image %d" % key) for key in range(1, 7)]
EXPECTED = {f"{label}/{key}.jpg": (str(label), data) for key, (label,), data in IMAGES}
INSIGHTFACE = [
    (0, [7, 10], b""),
    *IMAGES,
    *((7 + n, [1 + 2 * n, 3 + 2 * n], b"") for n in range(3)),
]


def write(folder, rows):
    with RecordWriter(folder / "train.rec", folder / "train.idx") as writer:
        for row in rows:
            writer.write(*row)
    return folder / "train.rec"


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(IMAGES, id="no header, keys from 1"),
        pytest.param([IMAGES[at] for at in (4, 0, 5, 2, 1, 3)], id="shuffled keys"),
        pytest.param(INSIGHTFACE, id="header and identities"),
        pytest.param([*IMAGES, *INSIGHTFACE[:1], *INSIGHTFACE[7:]], id="header after the images"),
        pytest.param([(key, [*labels, 1], data) for key, labels, data in IMAGES], id="arrays"),
    ],
)
def test_every_image_is_read_and_nothing_else(tmp_path, load, rows, indexed):
    rec = write(tmp_path, rows)
    (tmp_path / "property").write_text("800,112,112")
    if not indexed:
        (tmp_path / "train.idx").unlink()
    assert load(rec) == load(tmp_path) == EXPECTED


def test_an_images_own_label_beats_ranges_that_float32_rounded(tmp_path, load):
    base = 2**24 - 2
    images = [(base + key, labels, data) for key, labels, data in IMAGES]
    ranges = [(base + 7 + n, [base + 1 + 2 * n, base + 3 + 2 * n], b"") for n in range(3)]
    found = load(write(tmp_path, [(0, [base + 7, base + 10], b""), *images, *ranges]))
    assert sorted(found.values()) == sorted(EXPECTED.values())


def test_records_lost_with_the_end_of_the_file_are_reported(tmp_path, load):
    rec = write(tmp_path, INSIGHTFACE)
    rec.write_bytes(rec.read_bytes().partition(b"image 5")[0])
    lost = dict.fromkeys(["record-5", "record-6"], ("", "corrupt"))
    assert load(rec) == dict(list(EXPECTED.items())[:4]) | lost


@pytest.mark.parametrize("field", [0, 4, 8], ids=["magic", "length", "count of labels"])
def test_an_inconsistent_record_is_reported_and_the_rest_read(tmp_path, load, field):
    rec = write(tmp_path, IMAGES)
    data = bytearray(rec.read_bytes())
    data[len(data) // 6 + field] ^= 0x40
    rec.write_bytes(data)
    sound = {path: found for path, found in EXPECTED.items() if path != "1/2.jpg"}
    assert load(rec) == sound | {"record-2": ("", "corrupt")}


def test_a_list_gives_paths_and_an_export_names_the_classes(tmp_path, photos, load, expected):
    rows = [(key, [int(path[0])], data) for key, (path, data) in enumerate(photos.items())]
    lines = (f"{key}\t{path[0]}.000000\t{path}\r\n" for key, path in enumerate(photos))
    (tmp_path / "train.lst").write_text("".join(lines).replace("/", "\\"))
    assert load(write(tmp_path, rows), tmp_path / "cache") == expected
    (tmp_path / "labels.csv").write_text('class,label\n1,"Doe, Jo"\n3,007\n7,\'=1 \n')
    labels = {label for label, _ in load(tmp_path, tmp_path / "cache").values()}
    assert labels == {"Doe, Jo", "007", "=1 "}


def test_an_unchanged_file_is_not_read_again(tmp_path, monkeypatch):
    first = list_source(write(tmp_path, IMAGES), tmp_path / "cache")
    monkeypatch.delattr(records, "stored_records")
    assert list_source(tmp_path, tmp_path / "cache") == first


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>"])
def test_a_file_that_is_not_recordio_is_refused(tmp_path, content):
    (tmp_path / "a.rec").write_bytes(content)
    with pytest.raises(UserError, match="holds no photos"):
        list_source(tmp_path / "a.rec")


def test_a_users_list_of_shuffled_keys_gives_every_path(test_data, tmp_path):
    lst = shutil.copy(test_data / "formats/recordio/train.lst", tmp_path)
    with open(lst) as file:
        rows = [line.strip().split("\t") for line in file]
    write(tmp_path, [(int(key), [float(label)], b"x") for key, label, _ in rows])
    listing = list_source(tmp_path).to_pydict()
    wanted = {path.replace("\\", "/"): label.partition(".")[0] for _, label, path in rows}
    assert dict(zip(listing["path"], listing["label"], strict=True)) == wanted


def test_a_path_tells_its_encoding_and_a_repeated_one_is_numbered(tmp_path, load):
    rec = write(tmp_path, [(0, [1], b"\x89PNG"), (1, [1], b"RIFF"), (2, [2], b"a"), (3, [2], b"b")])
    (tmp_path / "train.lst").write_text("0\t9\tother.jpg\n2\t2\ta.jpg\n3\t2\ta.jpg\n")
    assert set(load(rec)) == {"1/0.png", "1/1.webp", "a.jpg", "a#2.jpg"}

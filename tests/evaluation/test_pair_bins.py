import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewright.errors import UserError
from facewright.evaluation import pair_bins
from facewright.evaluation.pair_bins import read_bin

IMAGES, SAME = [b"\xff\xd8one", b"\xff\xd8two", b"\x89three", b"four\x00"], [True, False]


def read(folder, data):
    (folder / "set.bin").write_bytes(data)
    return read_bin(folder / "set.bin")


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("image", [bytes, bytearray, lambda x: np.frombuffer(x, np.uint8)[:, None]])
@pytest.mark.parametrize("flags", [list, np.array, lambda x: list(np.array(x)), np.int64])
def test_every_way_of_pickling_a_set_reads_the_same(tmp_path, protocol, image, flags):
    data = pickle.dumps((list(map(image, IMAGES)), flags(SAME)), protocol)
    assert read(tmp_path, data) == (IMAGES, SAME)


def test_python_2_strings_are_read_as_bytes(tmp_path):
    assert read(tmp_path, b"\x80\x02](U\x02\xff\xd8U\x01\x89e]\x88a\x86.") == (
        [b"\xff\xd8", b"\x89"],
        [True],
    )


def test_a_call_in_the_file_is_refused_and_not_made(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match=r"mkdir.*never run"):
        read(tmp_path, pickle.dumps(([Call(), b""], [True])))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ((IMAGES[:3], SAME), "3 images and 2 flags"),
        (([], []), "0 images"),
        ((IMAGES, ["yes", "no"]), "neither true nor false"),
        (([np.zeros((4, 4, 3), np.uint8)] * 4, SAME), "not an encoded file"),
        ({"images": IMAGES}, "not an InsightFace"),
    ],
)
def test_another_kind_of_pickle_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, pickle.dumps(content))


@given(st.data())
def test_a_file_cut_short_is_refused(tmp_path_factory, data):
    whole = pickle.dumps(([np.frombuffer(x, np.uint8) for x in IMAGES], SAME), 3)
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path_factory.getbasetemp(), whole[: data.draw(st.integers(0, len(whole) - 1))])


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x05\x96" + (1 << 28).to_bytes(8, "little"),  # a bytearray that is not there
        pickle.dumps(([bytearray(1 << 18)] * 1001, [True] * 500), 5),
        b"\x80\x02c_codecs\nencode\nq\x00X\x00\x00\x04\x00"
        + b"x" * (1 << 18)
        + b"\x85q\x01"
        + b"h\x00h\x01R" * 1000,
        pickle.dumps((IMAGES, np.ones(1 << 21, np.bool_))),
        b"\x80\x04\x95" + (1 << 18).to_bytes(8, "little") + b"]" * (1 << 18),
    ],
    ids=["length", "references", "calls", "flags", "objects"],
)
def test_a_small_file_cannot_take_much_memory(tmp_path, monkeypatch, content):
    monkeypatch.setattr(pair_bins, "_READS", 10_000)
    tracemalloc.start()
    with pytest.raises(UserError):
        read(tmp_path, content)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 << 20

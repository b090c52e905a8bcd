import pickle
import tracemalloc

import numpy as np
import pytest

from facewright.errors import UserError
from facewright.jobs.clean import clean_vectors
from facewright.jobs.vectors import open_vectors, unit_rows
from facewright.similarity.vectors import normalise


def clean(folder, vectors, labels, out="out"):
    np.save(folder / "E.npy", vectors)
    (folder / "L.txt").write_text("\n".join(labels))
    return clean_vectors(folder / "E.npy", folder / "L.txt", folder / out)


def test_every_row_gets_its_fate_and_unusable_ones_a_reason(planted, tmp_path):
    vectors, labels = planted[0].copy(), list(planted[1])
    vectors[30], vectors[31, 5], vectors[32, 0], labels[3] = 0, np.nan, np.inf, ""
    result = clean(tmp_path, vectors, labels)
    rows = result.decisions().to_pylist()
    assert [(row["path"], row["label"]) for row in rows] == list(enumerate(labels))
    assert {row["path"]: row["reason"] for row in rows if row["reason"] != "kept"} == {
        0: "outlier",
        3: "no_label",
        10: "moved",
        21: "duplicate",
        **dict.fromkeys((30, 31, 32), "corrupt"),
    }
    assert (rows[10]["identity"], rows[21]["compared_with"]) == ("Person no 1", "20")
    assert "role" not in rows[0]
    assert result.dropped == {"corrupt": 3, "duplicate": 1, "no_label": 1, "outlier": 1}
    written = {file.name for file in result.out.iterdir()}
    assert written == {"decisions.csv", "decisions.parquet", "report.html", "review"}
    assert "Person no" not in result.outputs["report"].read_text()


def test_a_second_run_writes_the_same_bytes(planted, tmp_path):
    first, second = (clean(tmp_path, *planted, out).out for out in "ab")
    for file in first.rglob("*.*"):
        assert file.read_bytes() == (second / file.relative_to(first)).read_bytes()


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x.astype(np.float32),
        lambda x: (x * 1000).astype(np.float16),
        lambda x: (x * 1e30).astype(np.float32),
        lambda x: np.asfortranarray(x * 1e-200),
        lambda x: np.asfortranarray(normalise(x)),
        lambda x: x.astype(">f4")[:, None],
        lambda x: np.rint(x * 1000).astype(np.int16),
    ],
)
def test_any_storage_gives_the_same_unit_rows(planted, tmp_path, stored):
    np.save(tmp_path / "E.npy", stored(planted[0]))
    unit = unit_rows(open_vectors(tmp_path / "E.npy"), np.arange(200), tmp_path / "scratch")
    assert unit.dtype == np.float32
    assert np.allclose(unit, planted[0] / np.linalg.norm(planted[0], axis=1)[:, None], atol=3e-4)


def test_unit_rows_are_not_copied_and_others_are_never_in_memory_at_once(tmp_path):
    vectors = np.random.default_rng(0).random((100_000, 64), np.float32)
    for stored, copied in ((normalise(vectors), False), (vectors, True)):
        np.save(tmp_path / "E.npy", stored)
        tracemalloc.start()
        unit_rows(open_vectors(tmp_path / "E.npy"), np.arange(len(vectors)), tmp_path / "scratch")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < vectors.nbytes / 3
        assert (tmp_path / "scratch").exists() == copied


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda file: np.save(file, np.array([{}, {}])), "pickled Python objects"),
        (lambda file: pickle.dump(np.eye(3), file), "not a .npy file"),
        (lambda file: np.savez(file, np.eye(3)), "not a .npy file"),
        (lambda file: None, "not a .npy file"),
        (lambda file: (np.save(file, np.eye(30)), file.truncate(300)), "cut short"),
        (lambda file: np.save(file, np.ones(5)), r"shape \(5,\)"),
    ],
)
def test_a_file_that_is_no_matrix_is_refused(tmp_path, save, message):
    with (tmp_path / "E.npy").open("wb") as file:
        save(file)
    with pytest.raises(UserError, match=message):
        open_vectors(tmp_path / "E.npy")


def test_a_failure_leaves_not_even_the_folders_above(planted, tmp_path):
    vectors, labels = planted
    with pytest.raises(UserError, match="L\\.txt: Cleaning found 2 people"):
        clean(tmp_path, vectors[30:50], labels[30:50], "a/b/out")
    with pytest.raises(UserError, match="cannot tell these people apart"):
        clean(tmp_path, np.random.default_rng(1).normal(size=vectors.shape), labels, "a/b/out")
    assert {file.name for file in tmp_path.iterdir()} == {"E.npy", "L.txt"}

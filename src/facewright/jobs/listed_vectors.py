"""A benchmark's vectors from a .npy file, and into one."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from facewright.arrays import FloatArray
from facewright.errors import UserError
from facewright.evaluation.benchmark_faces import Embedded
from facewright.evaluation.pair_lists import PairList
from facewright.evaluation.pair_photos import locate_photos
from facewright.jobs.vectors import open_vectors
from facewright.similarity.blocks import spans

_ROWS_PER_BLOCK = 4096


def _views(file: Path, rows: slice | list[int], mirrored: bool) -> FloatArray:
    # Mapped afresh for each block, so that the pages already read do not stay in memory.
    vectors = open_vectors(file)[rows]
    if mirrored and vectors.shape[1] % 2:
        raise UserError(
            f"{file}: rows of {vectors.shape[1]} numbers cannot hold two vectors each. "
            "Leave out --mirrored."
        )
    views = 1 + mirrored
    return np.asarray(vectors, np.float32).reshape(len(vectors), views, vectors.shape[1] // views)


def stored_vectors(file: Path, rows: int, order: str, mirrored: bool) -> Iterator[Embedded]:
    """Stream a file that must have so many rows. `order` tells the user which they are."""
    if (found := len(open_vectors(file))) != rows:
        raise UserError(f"{file}: has {found:,} rows, but {rows:,} are needed: give {order}.")
    return (Embedded(_views(file, span, mirrored)) for span in spans(0, rows, _ROWS_PER_BLOCK))


def _paths(file: Path) -> list[str]:
    from facewright.data.sheets import read_sheet  # loads pandas

    sheet = read_sheet(file)
    column = sheet.find("path", "file", "filename", "image", "photo") or 0
    return [path or "" for path in sheet.table[column].to_pylist()]


def pair_vectors(
    listed: PairList, file: Path, paths: Path | None, mirrored: bool
) -> Iterator[Embedded]:
    """Read two rows a pair, or else rows that `paths` names, or that `embed` named beside them."""
    beside, dropped = file.with_name("faces.parquet"), []
    if paths is None and file.name == "embeddings.npy" and beside.exists():
        paths, dropped = beside, _paths(file.with_name("dropped.parquet"))
    if paths is None:
        order = "two for each pair, in the list's order, or name each row's photo with --paths"
        return stored_vectors(file, 2 * len(listed.same), order, mirrored)
    named, count = _paths(paths), len(open_vectors(file))
    if len(named) != count:
        raise UserError(
            f"{paths}: names {len(named):,} photos, but {file} has {count:,} rows. "
            "Give one path for each row, in the same order."
        )
    rows = np.array(locate_photos(listed, named + dropped, paths))
    views = _views(file, np.minimum(rows, count - 1).tolist(), mirrored)
    views[rows >= count] = 0
    return iter([Embedded(views)])


def saving(faces: Iterable[Embedded], file: Path, rows: int) -> Iterator[Embedded]:
    """Pass vectors on while writing them, each row's views side by side."""
    with file.open("wb") as stream:
        for part in faces:
            if not stream.tell():
                shape = rows, part.vectors[0].size
                header = {"descr": "<f4", "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(stream, header)
            stream.write(part.vectors.astype("<f4").tobytes())
            yield part

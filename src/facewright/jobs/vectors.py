"""Embeddings as people save them, turned into unit rows a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from facewright.arrays import Embeddings, IntArray
from facewright.errors import UserError
from facewright.progress import progress
from facewright.similarity.blocks import BLOCK, spans
from facewright.similarity.vectors import normalise

_ROUNDING = 1e-5


def map_array(file: Path) -> NDArray[Any]:
    """Memory-map a .npy file. One that holds Python objects is refused, never unpickled."""
    try:
        return np.asarray(npy.open_memmap(file, mode="r"))
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Give a .npy file.") from error
    except ValueError as error:
        if "Python objects" in str(error):
            raise UserError(
                f"{file}: holds pickled Python objects, which are not loaded, as they could run "
                "code. Save a plain array, as in np.save(file, np.array(values.tolist()))."
            ) from None
        raise UserError(
            f"{file}: not a .npy file, or cut short. Save one array with np.save."
        ) from error


def open_vectors(file: Path) -> NDArray[Any]:
    """Memory-map a matrix of numbers with a row per face."""
    vectors = map_array(file)
    # Some models give each face as a batch of one, or as a 1x1 feature map.
    vectors = vectors.squeeze(tuple(at for at in range(1, vectors.ndim) if vectors.shape[at] == 1))
    if vectors.dtype.kind not in "fi" or vectors.ndim != 2 or not vectors.size:
        raise UserError(
            f"{file}: expected signed numbers of shape (faces, dimensions), but found "
            f"{vectors.dtype} of shape {vectors.shape}. Save one embedding in each row."
        )
    return vectors


def _blocks(rows: IntArray) -> Iterator[IntArray]:
    return (rows[span] for span in spans(0, len(rows), BLOCK))


def _unit(block: NDArray[Any]) -> Embeddings:
    wide = block.astype(np.float64, order="C")
    wide[~np.isfinite(wide).all(axis=1)] = 0
    # A power of two changes no digit, and keeps the squares of any row within range.
    _, exponents = np.frexp(np.abs(wide).max(axis=1, keepdims=True))
    return normalise(np.ldexp(wide, -exponents))


def _already_unit(block: Embeddings) -> bool:
    with np.errstate(over="ignore"):
        unit = np.abs(np.linalg.norm(block, axis=1) - 1) < _ROUNDING
    return not block[~unit].any()


def unit_rows(vectors: NDArray[Any], rows: IntArray, scratch: Path) -> Embeddings:
    """Give these rows at unit length, memory-mapped, with zeros for one that is not finite.

    Unless the file is already so, they are written to the file `scratch`.
    """
    plain = vectors.dtype == np.float32 and vectors.flags.c_contiguous
    if (
        plain
        and len(rows) == len(vectors)
        and all(_already_unit(vectors[x]) for x in _blocks(rows))
    ):
        return vectors
    # Not written through a map, where a full disk would kill the process.
    with scratch.open("wb") as file, progress("Normalising", len(rows), "rows") as advance:
        for block in _blocks(rows):
            file.write(_unit(vectors[block]).data)
            advance(len(block))
    return np.asarray(np.memmap(scratch, np.float32, "r", shape=(len(rows), vectors.shape[1])))

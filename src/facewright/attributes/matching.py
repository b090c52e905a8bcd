"""Finds the photo or person that a key in a sheet means, however it was typed."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.data.sheet_headers import FILE_NAME

UNMATCHED, _AMBIGUOUS = -1, -2

_Round = tuple[pa.Array, pa.Array, IntArray]
"""The keys and the names in one spelling, and the place of each name among those given."""


def _replace(names: pa.Array, pattern: str, replacement: str = "") -> pa.Array:
    return pc.replace_substring_regex(names, pattern, replacement)


def _spellings(names: pa.Array) -> Iterator[pa.Array]:
    """Spell names ever more loosely."""
    yield names
    # The colon is that of a further source's name, or of a drive.
    names = _replace(_replace(names, r"[\\/:]+", "/"), r"^(\.?/)+|/$")
    yield (names := pc.utf8_normalize(names, "NFD"))
    yield (names := pc.utf8_lower(names))
    yield (names := _replace(names, FILE_NAME))
    yield _replace(_replace(names, "[ \xa0]", "_"), r"(^|/)'?0*(\d+)(\.0+)?$", r"\1\2")


def _tails(names: pa.Array) -> Iterator[pa.Array]:
    """Take off one leading folder after another. A name that has none left is null."""
    while pc.any(nested := pc.match_substring(names, "/")).as_py():
        yield (names := pc.if_else(nested, _replace(names, r"^[^/]*/(.*)", r"\1"), None))


def _rounds(keys: pa.Array, names: pa.Array) -> Iterator[_Round]:
    places = np.arange(len(names))
    for spelt_keys, spelt_names in zip(_spellings(keys), _spellings(names), strict=True):
        yield spelt_keys, spelt_names, places
    # Only one side loses folders, or train/1.jpg would match val/1.jpg.
    if tails := list(_tails(spelt_names)):
        yield spelt_keys, pa.concat_arrays(tails), np.tile(places, len(tails))
    for tail in _tails(spelt_keys):
        yield tail, spelt_names, places


def _places(keys: pa.Array, names: pa.Array) -> IntArray:
    found = pc.index_in(keys, names, skip_nulls=True).fill_null(UNMATCHED)
    return np.asarray(found, np.int64)


def match_keys(keys: pa.ChunkedArray, names: pa.Array) -> IntArray:
    """Give each key's place in `names`, or UNMATCHED.

    A looser spelling counts only where one key and one name, and no others, come together.
    """
    distinct = pc.unique(keys).drop_null()
    found = np.full(len(distinct), UNMATCHED)
    for spelt_keys, spelt_names, places in _rounds(distinct, names):
        waiting = np.flatnonzero(found == UNMATCHED)
        at = _places(spelt_keys.take(waiting), spelt_names)
        waiting, at = waiting[at >= 0], at[at >= 0]
        rivals = _places(spelt_names, spelt_names.take(at))
        shared = np.bincount(rivals[rivals >= 0], minlength=len(at)) > 1
        found[waiting] = places[at]
        claims = np.bincount(found[found >= 0], minlength=len(names))
        found[waiting[shared | (claims[places[at]] > 1)]] = _AMBIGUOUS
        if not np.any(found == UNMATCHED):
            break
    return np.append(np.maximum(found, UNMATCHED), UNMATCHED)[_places(keys, distinct)]

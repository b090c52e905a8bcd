"""Finds the photos that a pair list names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import pyarrow as pa

from facewright.errors import UserError
from facewright.evaluation.benchmark_faces import BenchmarkFaces
from facewright.evaluation.pair_lists import PairList
from facewright.evaluation.pair_text import name_key
from facewright.sources.folder import list_files
from facewright.sources.names import is_photo


def _spellings(path: str) -> Iterator[str]:
    """Give the whole path, after a slash, and each of its ends, with and without the extension."""
    parts = PurePosixPath(name_key(path).replace("\\", "/")).parts
    for end in {"/" + "/".join(parts), *("/".join(parts[at:]) for at in range(len(parts)))}:
        yield from {end, end.rpartition(".")[0] if is_photo(end) else end}


def locate_photos(listed: PairList, paths: Sequence[str], where: Path) -> list[int]:
    """Give each photo's place in `paths`: by its path in any letter case, or else by its end."""
    known: dict[str, list[int]] = defaultdict(list)
    for row, path in enumerate(paths):
        for spelling in _spellings(path):
            known[spelling].append(row)
    rows, missing = [], []
    for name, place in zip(listed.photos, listed.places, strict=True):
        given = PurePosixPath(name)
        for top in (
            top for top in (where.absolute(), where.resolve()) if given.is_relative_to(top)
        ):
            given = given.relative_to(top)
        # LFW's lines give no path, only a person and a number.
        tried = [f"/{given}", str(given), *([] if is_photo(name) else [given.name])]
        found = next(filter(None, (known.get(name_key(one)) for one in tried)), [])
        found = [row for row in found if paths[row] == str(given)][:1] or found
        if len(found) > 1:
            raise UserError(
                f"{place}: {name!r} could be {paths[found[0]]} or {paths[found[1]]} in {where}. "
                "Move one away, or list the pair by its exact paths."
            )
        rows += found
        missing += [] if found else [(name, place)]
    for name, place in missing[:1]:
        raise UserError(
            f"{place}: no photo {name!r} in {where} ({len(missing):,} of the "
            f"{len(listed.photos):,} listed are missing). Give the folder that the list's "
            "names start from, or remove those pairs."
        )
    return rows


def pair_faces(
    listed: PairList, images: Path | None, aligned: bool | None = None
) -> BenchmarkFaces:
    """Give a face per photo, from under `images`. By default only a .bin's are aligned crops."""
    if listed.encoded is not None:
        encoded = pa.array(listed.encoded, pa.large_binary())
        return BenchmarkFaces(encoded, listed.people, aligned=aligned is not False)
    if images is None:
        raise UserError(f"{listed.files[0]}: only names its photos. Give their folder: --images.")
    paths = list(filter(is_photo, list_files(images)))
    # A list may also point outside the folder.
    outside = [name for name in listed.photos if name.startswith(("/", "../"))]
    paths += [name for name in outside if (images / name).is_file()]
    found = [paths[row] for row in locate_photos(listed, paths, images)]
    return BenchmarkFaces(pa.array(found), listed.people, images, aligned=bool(aligned))

"""Verification pair lists: LFW's, the two lines a pair of CPLFW and CALFW, and plain tables."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from facewright.arrays import BoolArray, IntArray
from facewright.errors import UserError
from facewright.sources.folder import list_files
from facewright.sources.names import is_photo

_FOLDS = 10
_NUMBER = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")
_SAME = dict.fromkeys(["1", "true", "t", "yes", "y", "same", "match", "genuine"], True)
_SAME |= dict.fromkeys(["0", "-1", "false", "f", "no", "n", "different", "mismatch"], False)
_SAME |= {"impostor": False}
_FORMS = (
    'Write a pair as "photo, photo, 1 or 0", as LFW does ("name 1 2" or "name 1 other 2"), '
    'or as two lines of "photo 1 or 0".'
)


@dataclass(frozen=True)
class PairList:
    """Pairs of photos, with each photo listed once."""

    photos: list[Path]
    pairs: IntArray
    """(pairs, 2): places in `photos`."""
    same: BoolArray
    folds: IntArray


class _Entry(NamedTuple):
    """A pair, or half of one. LFW's photos have no extension."""

    line: int
    photos: tuple[str, ...]
    same: bool


def _splits(text: str) -> Iterator[list[str]]:
    """Split a line by each separator in turn."""
    for separator in "\t,;| ":
        line = " ".join(text.split()) if separator == " " else text
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        yield [cell.strip() for cell in cells if cell.strip()]


def _values(cells: list[str]) -> list[str | int]:
    return [int(found[1]) if (found := _NUMBER.fullmatch(cell)) else cell for cell in cells]


def _entry(line: int, cells: list[str]) -> _Entry | None:
    photos = tuple(filter(is_photo, cells))
    values = _values([cell for cell in cells if cell not in photos])
    if len(photos) == 2:  # a column of notes cannot be taken for the label; one of numbers could
        values = [value for value in values if isinstance(value, int) or value.lower() in _SAME]
    match values, len(photos):
        case [flag], 1 | 2 if (word := str(flag).lower()) in _SAME:
            return _Entry(line, photos, _SAME[word])
        case [int(fold)], 1 if fold <= _FOLDS:  # CALFW marks a genuine pair with its fold
            return _Entry(line, photos, True)
        case [_, int(i), int(j)], 0:
            return _Entry(line, (_lfw_photo(cells[0], i), _lfw_photo(cells[0], j)), True)
        case [_, int(i), _, int(j)], 0 if cells[0] != cells[2]:
            return _Entry(line, (_lfw_photo(cells[0], i), _lfw_photo(cells[2], j)), False)
    return None


def _lfw_photo(name: str, number: int) -> str:
    return f"{name}/{name}_{number:04d}"


def _read_entries(file: Path, folders: set[str]) -> tuple[list[_Entry], int]:
    """Give the entries, and the number of folds."""
    entries: list[_Entry] = []
    folds, header_line, promised = _FOLDS, 0, 0
    for line, text in enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1):
        if not text.strip('\t,;| "\x1a') or text.lstrip().startswith("#"):
            continue
        if entry := next(filter(None, (_entry(line, cells) for cells in _splits(text))), None):
            entries.append(entry)
            continue
        # Text above the pairs is a title or a header, unless it names a photo or a person.
        words = [_key(cell) for cells in _splits(text) for cell in cells]
        if entries or any(map(is_photo, words)) or folders.intersection(words):
            raise UserError(f"{file}, line {line}: {text.strip()[:80]!r} is not a pair. {_FORMS}")
        for cells in _splits(text):
            match _values(cells):
                case [int(sets), int(each)]:
                    folds, header_line, promised = sets, line, 2 * sets * each
                case [int(each)]:
                    header_line, promised = line, 2 * each
    if not entries:
        raise UserError(f"{file}: holds no pairs. {_FORMS}")
    entries = list(_join_halves(file, entries))
    if header_line and promised != len(entries):
        raise UserError(
            f"{file}, line {header_line}: the header promises {promised:,} pairs, but "
            f"{len(entries):,} follow. Get the whole list, or remove that line to score these."
        )
    return entries, folds if folds > 1 else _FOLDS


def _join_halves(file: Path, entries: list[_Entry]) -> Iterator[_Entry]:
    remaining = iter(entries)
    for entry in remaining:
        if len(entry.photos) == 2:
            yield entry
            continue
        other = next(remaining, None)
        if other is None or len(other.photos) != 1 or other.same != entry.same:
            raise UserError(
                f"{file}, line {entry.line}: this photo is not followed by a second with the same "
                "label. Look for a lost line here or above."
            )
        yield entry._replace(photos=entry.photos + other.photos)


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _locate(file: Path, images: Path, paths: list[str], entries: list[_Entry]) -> dict[str, Path]:
    """Find each photo by its path, in any letter case, or else by its file name alone."""
    known: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        for name in {f"/{path}", path.rpartition("/")[2]}:
            known[_key(name)].append(path)
            known[_key(name.rpartition(".")[0])].append(path)
    located: dict[str, Path] = {}
    missing: dict[str, int] = {}
    for line, name in ((entry.line, name) for entry in entries for name in entry.photos):
        given = PurePosixPath(name.replace("\\", "/"))
        found = known.get(_key(f"/{given}"), [])
        if not found and not (is_photo(name) and len(given.parts) > 1):
            found = known.get(_key(given.name), [])
        if len(found) != 1 and (images / given).is_file():
            found = [str(given)]
        if len(found) > 1:
            raise UserError(
                f"{file}, line {line}: {name!r} could be {found[0]} or {found[1]} in {images}. "
                "Move one away, or list the pair by its exact paths."
            )
        if found:
            located[name] = images / found[0]
        else:
            missing.setdefault(name, line)
    for name, line in missing.items():
        raise UserError(
            f"{file}, line {line}: no photo {name!r} in {images} ({len(missing):,} of the "
            f"{len(missing) + len(located):,} listed are missing). Give the folder that the list's "
            "names start from, or remove those pairs."
        )
    return located


def read_pair_list(file: Path, images: Path) -> PairList:
    """Read a pair list, and find every one of its photos under `images`."""
    paths = list(filter(is_photo, list_files(images)))
    try:
        entries, folds = _read_entries(file, {_key(p.split("/")[-2]) for p in paths if "/" in p})
        located = _locate(file, images, paths, entries)
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Give a text file of pairs.") from error
    except (UnicodeDecodeError, csv.Error):
        raise UserError(f"{file}: is not UTF-8 text. Save it as UTF-8 text or CSV.") from None
    same = np.array([entry.same for entry in entries])
    counts = int(same.sum()), int((~same).sum())
    if min(counts) < 2:
        raise UserError(
            f"{file}: has {counts[0]:,} pairs of one person and {counts[1]:,} of two people. "
            "Choosing a threshold and scoring it takes at least two of each: add some."
        )
    # Cutting each kind into runs gives LFW's own folds, and also those of lists such as CPLFW's
    # that put all genuine pairs first, where plain runs would each hold one kind.
    fold_of = np.empty(len(same), np.int64)
    for kind, count in zip((same, ~same), counts, strict=True):
        fold_of[kind] = np.arange(count) * min(folds, *counts) // count
    photos = sorted(set(located.values()))
    place = {photo: index for index, photo in enumerate(photos)}
    pairs = np.array([[place[located[name]] for name in entry.photos] for entry in entries])
    return PairList(photos, pairs, same, fold_of)

"""Pairs as text: LFW's lines, the two lines a pair of CPLFW and CALFW, and plain tables."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from facewright.errors import UserError
from facewright.sources.names import is_photo

FOLDS = 10
_LONGEST_LINE = 20_000
_NUMBER = re.compile(r"([0-9]{1,9})(?:[.,]0+)?")
_SAME = dict.fromkeys(["1", "true", "t", "yes", "y", "same", "match", "genuine"], True)
_SAME |= dict.fromkeys(["0", "-1", "false", "f", "no", "n", "different", "mismatch"], False)
_SAME |= {"impostor": False}
_FORMS = (
    'Write a pair as "photo, photo, 1 or 0", as LFW does ("name 1 2" or "name 1 other 2"), '
    'or as two lines of "photo 1 or 0".'
)


class Entry(NamedTuple):
    """A pair, or half of one. LFW's photos have no extension."""

    line: int
    photos: tuple[str, ...]
    same: bool


def _splits(text: str) -> Iterator[list[str]]:
    """Split a line by each separator in turn."""
    for separator in "\t,;| ":
        line = " ".join(text.split()) if separator == " " else text
        cells = next(csv.reader([line[:_LONGEST_LINE]], delimiter=separator, skipinitialspace=True))
        yield [cell.strip() for cell in cells if cell.strip()]


def _values(cells: list[str]) -> list[str | int]:
    return [int(found[1]) if (found := _NUMBER.fullmatch(cell)) else cell for cell in cells]


def _entry(line: int, cells: list[str]) -> Entry | None:
    photos = tuple(filter(is_photo, cells))
    values = _values([cell for cell in cells if cell not in photos])
    if len(photos) == 2:  # a column of notes cannot be taken for the label; one of numbers could
        values = [value for value in values if isinstance(value, int) or value.lower() in _SAME]
    match values, len(photos):
        case [flag], 1 | 2 if (word := str(flag).lower()) in _SAME:
            return Entry(line, photos, _SAME[word])
        case [int(fold)], 1 if fold <= FOLDS:  # CALFW marks a genuine pair with its fold
            return Entry(line, photos, True)
        case [_, int(i), int(j)], 0:
            return Entry(line, (_lfw_photo(cells[0], i), _lfw_photo(cells[0], j)), True)
        case [_, int(i), _, int(j)], 0 if cells[0] != cells[2]:
            return Entry(line, (_lfw_photo(cells[0], i), _lfw_photo(cells[2], j)), False)
    return None


def _lfw_photo(name: str, number: int) -> str:
    return f"{name}/{name}_{number:04d}"


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}. Give a text file of pairs.") from error
    except UnicodeDecodeError:
        raise UserError(f"{file}: is not UTF-8 text. Save it as UTF-8 text or CSV.") from None


def _not_a_pair(file: Path, line: int, text: str) -> UserError:
    return UserError(f"{file}, line {line}: {text.strip()[:80]!r} is not a pair. {_FORMS}")


def read_entries(file: Path) -> tuple[list[Entry], int]:
    """Give the pairs, and the number of folds."""
    entries: list[Entry] = []
    above: dict[int, str] = {}
    folds, header_line, promised = FOLDS, 0, 0
    for line, text in enumerate(_lines(file), 1):
        if not text.strip('\t,;| "\x1a') or text.lstrip().startswith("#"):
            continue
        if entry := next(filter(None, (_entry(line, cells) for cells in _splits(text))), None):
            entries.append(entry)
            continue
        if entries:
            raise _not_a_pair(file, line, text)
        above[line] = text
    # Text above the pairs is a title or a header, unless it names a photo or a person.
    named = {name_key(PurePosixPath(name).parent.name) for one in entries for name in one.photos}
    for line, text in above.items():
        words = [name_key(cell) for cells in _splits(text) for cell in cells]
        if any(map(is_photo, words)) or named.intersection(words):
            raise _not_a_pair(file, line, text)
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
    return entries, folds if folds > 1 else FOLDS


def _join_halves(file: Path, entries: list[Entry]) -> Iterator[Entry]:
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


def name_key(name: str) -> str:
    """Spell a name so that letter case and the encoding of accents do not matter."""
    return unicodedata.normalize("NFC", name).casefold()

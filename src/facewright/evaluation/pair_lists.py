"""Verification pair lists: a text file, CFP's folders, RFW's groups, or an InsightFace .bin."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from facewright.arrays import BoolArray, IntArray
from facewright.errors import UserError
from facewright.evaluation.columns import read_columns
from facewright.evaluation.pair_bins import read_bin
from facewright.evaluation.pair_text import FOLDS, Entry, name_key, read_entries
from facewright.evaluation.people import linked_people
from facewright.evaluation.result import fingerprint

_MOST_MISLABELLED = 0.01
_GROUP_LIST = "_pairs.txt"


@dataclass(frozen=True, eq=False)
class PairList:
    """Pairs of photos. Photos are numbered as they first appear."""

    name: str
    files: list[Path]
    """The lists that were read."""
    photos: list[str]
    """As the list names them. A .bin's are named by their hashes."""
    places: list[str]
    """The file and line that first names each photo."""
    people: IntArray
    """Each photo's person."""
    pairs: IntArray
    """(2, pairs) photos."""
    same: BoolArray
    folds: IntArray
    groups: dict[str, slice] = field(default_factory=dict)
    """The pairs of each group, which has folds of its own."""
    encoded: list[bytes] | None = None
    """The photos themselves, from a .bin."""

    @cached_property
    def data(self) -> str:
        """The fingerprint of the list."""
        names = np.frombuffer(name_key("\n".join(self.photos)).encode(), np.uint8)
        return fingerprint(names, self.people, self.pairs, self.same, self.folds)


@dataclass(frozen=True)
class _Part:
    """The pairs of one file."""

    file: Path
    entries: list[Entry]
    folds: IntArray

    @classmethod
    def cut(cls, file: Path, entries: list[Entry], folds: int) -> Self:
        """Cut each kind into runs.

        That gives LFW's own folds, and also those of lists such as CPLFW's that put all genuine
        pairs first, where plain runs would each hold one kind.
        """
        same = np.array([entry.same for entry in entries])
        fold_of, counts = np.empty(len(same), np.int64), [int(same.sum()), int((~same).sum())]
        for kind, count in zip((same, ~same), counts, strict=True):
            fold_of[kind] = np.arange(count) * min(folds, *counts) // max(count, 1)
        return cls(file, entries, fold_of)


def _named_person(photo: str) -> str:
    """Take the person from the photo's folder, or else from a name such as Ann_Lee_2.jpg."""
    folder, _, name = name_key(photo).rpartition("/")
    return re.sub(r"/(frontal|profile)$", "", folder) or re.sub(r"[_-]\d+(\.\w+)?$", "", name)


def _people(photos: list[str], pairs: IntArray, same: BoolArray) -> IntArray:
    """Join photos by their genuine pairs, and by their names unless impostor pairs deny those."""
    _, first, named = np.unique(list(map(_named_person, photos)), True, True)
    by_name = np.stack([np.arange(len(photos)), first[named]])
    people = linked_people(len(photos), np.hstack([pairs[:, same], by_name]))
    if np.equal(*people[pairs[:, ~same]]).sum() <= _MOST_MISLABELLED * (~same).sum():
        return people
    return linked_people(len(photos), pairs[:, same])


def _joined(name: str, parts: list[_Part]) -> PairList:
    places: dict[str, str] = {}
    for part in parts:
        for entry in part.entries:
            for photo in entry.photos:
                places.setdefault(photo, f"{part.file}, line {entry.line}")
    number = {photo: index for index, photo in enumerate(places)}
    entries = [entry for part in parts for entry in part.entries]
    pairs = np.array([[number[photo] for photo in entry.photos] for entry in entries]).T
    same = np.array([entry.same for entry in entries])
    photos = [photo.replace("\\", "/") for photo in places]
    files, folds = [part.file for part in parts], np.concatenate([part.folds for part in parts])
    people = _people(photos, pairs, same)
    return PairList(name, files, photos, list(places.values()), people, pairs, same, folds)


def _bin(file: Path) -> PairList:
    images, same = read_bin(file)
    hashes = {image: hashlib.sha256(image).hexdigest()[:32] for image in dict.fromkeys(images)}
    two = zip(images[::2], images[1::2], same, strict=True)
    entries = [Entry(at, (hashes[a], hashes[b]), flag) for at, (a, b, flag) in enumerate(two, 1)]
    return replace(_joined(file.stem, [_Part.cut(file, entries, FOLDS)]), encoded=list(hashes))


def _cfp(split: Path) -> PairList:
    """Read Protocol/Split/FP or FF, whose pairs are numbers in lists of the two poses' photos."""
    above = split.resolve().parents
    poses = "FF" if split.resolve().name.upper() == "FF" else "FP"
    folder = above[0] if (above[0] / "Pair_list_F.txt").exists() else above[0].parent
    lists, photos = [folder / f"Pair_list_{pose}.txt" for pose in poses], []
    for file in lists:
        table = read_columns(file, {"number": pa.int32(), "photo": pa.string()})
        # "../Data/Images/001/frontal/01.jpg" is known by its last three parts.
        ends = ("/".join(re.split(r"[/\\]", path)[-3:]) for path in table["photo"].to_pylist())
        photos.append(dict(zip(table["number"].to_pylist(), ends, strict=True)))
    parts = []
    for fold, genuine in enumerate(sorted(split.glob("*/same.txt"))):
        for file in (genuine, genuine.with_name("diff.txt")):
            table = read_columns(file, {"first": pa.int32(), "second": pa.int32()})
            entries = []
            for line, (a, b) in enumerate(zip(*table.to_pydict().values(), strict=True), 1):
                if a not in photos[0] or b not in photos[1]:
                    raise UserError(
                        f"{file}, line {line}: {a},{b} is not in {lists[0].name} and "
                        f"{lists[1].name}. Restore CFP's own Protocol folder."
                    )
                entries.append(Entry(line, (photos[0][a], photos[1][b]), file == genuine))
            parts.append(_Part(file, entries, np.full(len(entries), fold)))
    listed = _joined(f"cfp_{poses.lower()}", parts)
    return replace(listed, files=[*dict.fromkeys(lists), *listed.files])


def _groups(folder: Path, files: list[Path]) -> PairList:
    parts, groups, done = [], dict[str, slice](), 0
    for file in files:
        group, (entries, folds) = file.name.removesuffix(_GROUP_LIST), read_entries(file)
        if group in groups:
            raise UserError(f"{folder}: holds two lists named {file.name}. Move one away.")
        inside = [one._replace(photos=tuple(f"{group}/{x}" for x in one.photos)) for one in entries]
        parts.append(_Part.cut(file, inside, folds))
        groups[group] = slice(done, done := done + len(entries))
    return replace(_joined(folder.resolve().name, parts), groups=groups)


def read_pair_list(path: Path) -> PairList:
    """Read a text file, a .bin, or the folder of CFP's or RFW's lists. No photo is looked for."""
    if not path.is_dir():
        if path.suffix.lower() == ".bin":
            return _bin(path)
        return _joined(path.stem, [_Part.cut(path, *read_entries(path))])
    for inside in (".", "FP", "Split/FP", "Protocol/Split/FP"):
        if any((path / inside).glob("*/same.txt")):
            return _cfp(path / inside)
    for inside in ("", "*/", "txts/*/", "test/txts/*/"):
        if files := sorted(path.glob(f"{inside}?*{_GROUP_LIST}")):
            return _groups(path, files)
    raise UserError(
        f"{path}: holds neither CFP's Protocol/Split/FP nor RFW's txts/GROUP/GROUP{_GROUP_LIST}. "
        "Give a text file of pairs, a .bin, or one of those folders."
    )

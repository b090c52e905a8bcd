"""Finds the photos and labels that a person's choices are about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, IntArray
from facewright.cleaning.choices import DROP, KEEP, KINDS, NEVER_MERGE, RELABEL, Choices
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.overrides import Overrides
from facewright.errors import UserError

ABSENT = -1
_PERSON = pa.schema({"label": pa.string(), "identity_id": pa.int64()})


def _loosely(names: pa.ChunkedArray) -> pa.ChunkedArray:
    """Undo what typing and spreadsheets change: case, slashes, padding, the zeros of numbers."""
    names = pc.utf8_trim(pc.replace_substring(names, "\xa0", " "), ' \t"')
    names = pc.utf8_lower(pc.utf8_normalize(names, "NFD"))
    names = pc.replace_substring_regex(pc.replace_substring(names, "\\", "/"), r"^\./", "")
    return pc.replace_substring_regex(names, r"^0*(\d+)([.,]0+)?$", r"\1")


def _places(keys: pa.ChunkedArray, names: pa.ChunkedArray) -> tuple[IntArray, BoolArray]:
    """Give each key's first place in `names`, and whether it is the only one."""
    # Only the keys are hashed: there may be millions of names.
    rows = np.flatnonzero(pc.is_in(names, keys.drop_null().combine_chunks()))
    hits = names.take(rows).combine_chunks()
    at = np.asarray(pc.index_in(keys, hits).fill_null(len(rows)), np.int64)
    counts = np.bincount(np.asarray(pc.index_in(hits, hits), np.int64), minlength=len(rows) + 1)
    return np.append(rows, ABSENT)[at], counts[at] == 1


def _find(keys: pa.ChunkedArray, names: pa.ChunkedArray) -> IntArray:
    """Find each key among distinct names: as written, or else loosely if just one fits."""
    if pa.types.is_integer(names.type):
        keys = _loosely(keys)
        numbers = pc.if_else(pc.match_substring_regex(keys, r"^\d{1,18}$"), keys, None)
        return _places(numbers.cast(names.type), names)[0]
    places = _places(keys, names)[0]
    if len(lost := np.flatnonzero((places == ABSENT) & np.asarray(keys.is_valid(), np.bool_))):
        loose, alone = _places(_loosely(keys.take(lost)), _loosely(names))
        places[lost[alone]] = loose[alone]
    return places


def _last_word(
    choices: Choices, rows: BoolArray, subjects: IntArray, others: IntArray, count: int
) -> IntArray:
    """Give each subject the row that decides it. Rows that say the same may repeat."""
    spoken, kinds = np.full(count, ABSENT), choices.table["choice"].to_pylist()
    for row in np.flatnonzero(rows).tolist():
        earlier = spoken[subjects[row]]
        if earlier != ABSENT and (kinds[earlier], others[earlier]) != (kinds[row], others[row]):
            raise UserError(
                f"{choices.file}, lines {choices.lines[earlier]} and {choices.lines[row]}: "
                "make different choices about the same photo or label. Remove one."
            )
        spoken[subjects[row]] = row
    return spoken


def _respelt(
    table: pa.Table, found: dict[str, tuple[pa.Array, IntArray]], used: BoolArray
) -> pa.Table:
    for column, (names, places) in found.items():
        exact = names.take(pa.array(places, mask=~used | (places == ABSENT))).cast(pa.string())
        cells = pc.coalesce(exact, table[column])
        table = table.set_column(table.column_names.index(column), column, cells)
    return table


@dataclass(frozen=True, eq=False)
class Review:
    """Choices, matched to the inputs."""

    choices: Choices
    overrides: Overrides
    choice_of: IntArray
    """For each face, the row of the choice that bears on it, or ABSENT."""
    unused: BoolArray
    """The choices about a photo or label that is not there, or no longer has that label."""
    spelt_out: pa.Table
    """The table of choices, with paths and labels as the inputs spell them."""
    tested: pa.Table
    """The `label` and `identity_id` of each person of the named test sets."""

    @classmethod
    def of(cls, choices: Choices, inputs: pa.Table, tested: Sequence[pa.Table] = ()) -> Self:
        """Match by `path` and `label`. `inputs` also has `identity_id` and `reason`.

        A choice about a photo beats one about its whole label. A never_merge may also name a person
        in the manifests of the `tested` sets.
        """
        known = [of.select(_PERSON.names).cast(_PERSON) for of in (_PERSON.empty_table(), *tested)]
        people = pa.concat_tables(known).group_by(_PERSON.names, use_threads=False).aggregate([])
        faces = inputs.select(["path", "label", "identity_id"])
        if inputs["reason"].null_count < len(inputs):
            faces = faces.filter(inputs["reason"].is_null())
        if not len(choices.table):
            nothing = np.broadcast_to(np.int64(ABSENT), len(faces))
            return cls(choices, Overrides(), nothing, np.empty(0, np.bool_), choices.table, people)
        names = pc.unique(faces["label"])
        label_of = np.asarray(pc.index_in(faces["label"], names))
        ids = np.empty(len(names), np.int64)
        ids[label_of] = faces["identity_id"].to_numpy()
        own = len(names)
        names = pa.concat_arrays([names, people["label"].combine_chunks().cast(names.type)])
        ids = np.append(ids, people["identity_id"].to_numpy())
        photo = _find(choices.table["path"], faces["path"])
        label, other = (
            _find(choices.table[column], pa.chunked_array([names]))
            for column in ("label", "other_label")
        )
        on_photo, apart, relabel = choices.have("path"), *map(choices.are, (NEVER_MERGE, RELABEL))
        label, other = (np.where(apart | (at < own), at, ABSENT) for at in (label, other))
        # Row numbers shift as a file grows, so the label beside a path must still be its own.
        as_it_was = ~choices.have("label") | (np.append(label_of, ABSENT)[photo] == label)
        used = np.where(on_photo, (photo != ABSENT) & as_it_was, label != ABSENT)
        used &= ~apart | (other != ABSENT)
        choices.refuse(
            used & relabel & (other == ABSENT),
            "no face has the label in `other_label`. Check its spelling. For a new person, file "
            "the photo under their label in the source.",
        )
        apart &= used
        choices.refuse(apart & (label == other), "never_merge names one label twice. Give two.")
        pairs = np.minimum(label, other) * len(names) + np.maximum(label, other)
        choices.refuse(
            used & relabel & ~on_photo & np.isin(pairs, pairs[apart]),
            "joins two labels that a never_merge keeps apart. Remove one of the two choices.",
        )

        by_photo = _last_word(choices, used & on_photo, photo, other, len(faces))
        by_label = _last_word(choices, used & ~on_photo & ~apart, label, other, len(names))
        for side in (label, other):
            free = np.flatnonzero(apart & (by_label[side] == ABSENT))
            by_label[side[free]] = free
        choice_of = np.where(by_photo == ABSENT, by_label[label_of], by_photo)
        keep, drop, moved = (
            np.flatnonzero(np.append(choices.are(kind), False)[choice_of])
            for kind in (KEEP, DROP, RELABEL)
        )
        different = np.sort([ids[label[apart]], ids[other[apart]]], axis=0).tolist()
        never_merge = frozenset(zip(*different, strict=True))
        new_labels, joined = ids[other[choice_of[moved]]], moved[~on_photo[choice_of[moved]]]
        overrides = Overrides(keep, drop, moved, new_labels, never_merge, joined)
        found = {"path": (faces["path"], photo), "label": (names, label)}
        spelt_out = _respelt(choices.table, found | {"other_label": (names, other)}, used)
        return cls(choices, overrides, choice_of, ~used, spelt_out, people)

    def metrics(self, decisions: Decisions) -> dict[str, float]:
        """Count the choices in force by kind, the `unused`, and the faces that were `overruled`."""
        counts = {kind: (self.choices.are(kind) & ~self.unused).sum() for kind in KINDS}
        keep, relabel, joined = self.overrides.keep, self.overrides.relabel, self.overrides.joined
        wanted = np.append(keep, np.setdiff1d(relabel, joined))
        counts |= {"unused": self.unused.sum(), "overruled": (~decisions.kept[wanted]).sum()}
        return {f"choices/{name}": int(count) for name, count in counts.items()}

    def details(self) -> dict[str, object]:
        """Say which file it was, without a word of what it holds."""
        lines = self.choices.lines[self.unused][:10].tolist()
        digest = self.choices.sha256 if len(self.choices.table) else None
        return {"choices": {"sha256": digest, "unused_lines": lines}}

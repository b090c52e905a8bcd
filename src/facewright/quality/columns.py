"""Statistics of label columns: vocabularies, ranges, missing values and conflicts."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray, IntArray
from facewright.attributes.columns import own_name
from facewright.attributes.vocabulary import ATTRIBUTES, NO, RANGES, VOCABULARIES, YES, as_numbers
from facewright.quality.config import Column
from facewright.quality.measures import Faults, Locate, Measure, Measures, NotChecked, share
from facewright.quality.people import People
from facewright.quality.streams import hashed

_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
# A sheet's column of ones and zeros is read as yes and no, and YAML reads those as booleans.
_FLAGS = {"1": YES, "true": YES, "0": NO, "-1": NO, "false": NO}
_BINS = 10
_ABSENT = NotChecked("no such column")
_EMPTY = NotChecked("the column is empty")


def all_columns(declared: Mapping[str, Column]) -> dict[str, Column]:
    """Give the built-in attributes, with any changes of the user's, and the user's own columns."""
    built_in = {
        name: Column.model_validate({"values": VOCABULARIES.get(name), "range": RANGES.get(name)})
        for name in ATTRIBUTES
    }
    return built_in | {
        own_name(name): built_in.get(own_name(name), column).model_copy(
            update={key: value for key, value in column if value is not None}
        )
        for name, column in declared.items()
    }


@dataclass(frozen=True)
class LabelTable:
    """Label columns, in a file or in memory."""

    names: list[str]
    read: Callable[[str], Iterable[pa.Array]]
    locate: Locate
    people: People | None
    """None where the rows do not say who they show."""


@dataclass
class _Scan:
    """One pass over one column."""

    name: str
    column: Column
    rows: int = 0
    missing: Faults = field(default_factory=Faults)
    faults: dict[str, Faults] = field(default_factory=dict)
    shown: dict[str, list[pa.Scalar]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def add(self, values: pa.Array) -> None:
        entries, codes, present = _encode(values)
        self.missing.add(~present, self.rows)
        buckets, wrong = self._classify(pc.utf8_lower(entries))
        for statistic, bad in wrong.items():
            faults = self.faults.setdefault(statistic, Faults())
            known = len(faults.first)
            rows = np.array(faults.add(np.append(bad, False)[codes], self.rows).first[known:], int)
            self.shown.setdefault(statistic, []).extend(entries.take(codes[rows - self.rows]))
        names, bucket_of = np.unique(buckets, return_inverse=True)
        counts = np.bincount(bucket_of[codes[present]], minlength=len(names))
        self.counts.update(dict(zip(names.tolist(), counts.tolist(), strict=True)))
        self.rows += len(values)

    def _classify(self, entries: pa.Array) -> tuple[np.ndarray, dict[str, BoolArray]]:
        """Give each distinct value a bucket whose name comes from the settings, not the data."""
        allowed = [str(value).lower() for value in self.column.values or []]
        words = allowed + [_FLAGS[word] for word in allowed if word in _FLAGS]
        place = np.asarray(pc.index_in(entries, pa.array(words, pa.string())).fill_null(-1))
        buckets = np.array([*words, "(unexpected)"])[place]
        unknown, wrong = place < 0, {}
        if self.column.range:
            low, high = self.column.range
            is_number = pc.match_substring_regex(entries, _NUMBER)
            numbers = np.asarray(pc.if_else(is_number, entries, None).cast(pa.float64()))
            if self.name == "age":  # which may be a span
                numbers = np.where(np.isnan(numbers), as_numbers(entries), numbers)
            elif self.name not in ATTRIBUTES:
                flags = pc.index_in(entries, pa.array([NO, YES])).cast(pa.float64())
                numbers = np.where(np.isnan(numbers), np.asarray(flags), numbers)
            inside = unknown & (numbers >= low) & (numbers <= high)
            edges = np.linspace(low, high, _BINS + 1)[:-1]
            bins = np.array([f"from {edge:g}" for edge in edges])
            buckets = np.where(inside, bins[np.searchsorted(edges, numbers, "right") - 1], buckets)
            judged = unknown & ~np.isnan(numbers) if words else unknown
            wrong["outside_range"] = judged & ~inside
            unknown &= ~judged
        if words:
            wrong["outside_vocabulary"] = unknown
        return buckets, wrong


def _encode(values: pa.Array) -> tuple[pa.Array, IntArray, BoolArray]:
    """Give the distinct values as text, each row's place among them, and which have one."""
    encoded = values.dictionary_encode()
    entries = encoded.dictionary.cast(pa.string())
    codes = np.asarray(encoded.indices.cast(pa.int64()).fill_null(len(entries)))
    return entries, codes, codes < len(entries)


def _conflicts(pieces: Iterable[pa.Array], people: People, locate: Locate) -> Measure:
    """Find the share of people, of those with a value, who have two."""
    limits = np.iinfo(np.int64)
    lowest, highest = np.full(len(people.sizes), limits.max), np.full(len(people.sizes), limits.min)
    start = 0
    for values in pieces:
        entries, codes, present = _encode(values)
        who, keys = (
            people.of_row[start : start + len(values)][present],
            hashed(pc.utf8_lower(entries)),
        )
        np.minimum.at(lowest, who, keys[codes[present]])
        np.maximum.at(highest, who, keys[codes[present]])
        start += len(values)
    torn = lowest < highest
    value = share(int(torn.sum()), int(np.sum(lowest <= highest)))
    return Faults().add(torn[people.of_row], 0).measure(locate, value)


def measure_columns(
    table: LabelTable, columns: Mapping[str, Column]
) -> tuple[Measures, dict[str, Counter[str]]]:
    """Measure each of `all_columns`, and count the values of those with a vocabulary or a range."""
    required = [name for name, column in columns.items() if column.required]
    absent = [name for name in required if name not in table.names]
    measures: Measures = {
        "absent_columns": Measure(len(absent), where=", ".join(absent))
        if required
        else NotChecked("no column is required")
    }
    distributions = {}
    for name, column in columns.items():
        if name not in table.names:
            measures[f"{name}.*"] = _ABSENT
            continue
        scan = _Scan(name, column)
        for values in table.read(name):
            scan.add(values)
        filled = scan.rows > scan.missing.count
        own: Measures = {
            statistic: replace(
                faults.measure(table.locate), values=tuple(map(str, scan.shown[statistic]))
            )
            if filled
            else _EMPTY
            for statistic, faults in scan.faults.items()
        }
        missing = share(scan.missing.count, scan.rows)
        own["missing_share"] = scan.missing.measure(table.locate, missing)
        if column.per_identity and table.people and filled:
            pieces = table.read(name)
            own["conflicting_share"] = _conflicts(pieces, table.people, table.locate)
        elif column.per_identity:
            own["conflicting_share"] = NotChecked("no identities are given") if filled else _EMPTY
        measures |= {f"{name}.{statistic}": measure for statistic, measure in own.items()}
        if column.values or column.range:
            distributions[name] = scan.counts
    return measures, distributions

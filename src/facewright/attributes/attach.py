"""Gives each face what the sheets say about it, and its pose."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from facewright.arrays import BoolArray, IntArray
from facewright.attributes.columns import column_order
from facewright.attributes.labels import PINNED_SCHEMA
from facewright.attributes.matching import UNMATCHED, match_keys
from facewright.attributes.pose import ANGLES, measure_angles, name_poses
from facewright.attributes.vocabulary import as_numbers


@dataclass(frozen=True, eq=False)
class Attached:
    attributes: pa.Table
    """A row per face."""
    unmatched: pa.Table
    """The `sheet` and `line` of rows about no photo or person of the source."""
    conflicts: pa.Table
    """The `sheet`, `line` and `attribute` of values that another row contradicts."""
    per_person: list[str]
    """The attributes that only sheets of people give."""


def _targets(labels: pa.Table, key: str, names: pa.Array) -> IntArray:
    """Match each sheet apart, as two sheets may spell one key differently."""
    targets = np.full(len(labels), UNMATCHED)
    keyed = labels[key].is_valid()
    for sheet in pc.unique(labels["sheet"].filter(keyed)):
        rows = np.flatnonzero(pc.equal(labels["sheet"], sheet))
        targets[rows] = match_keys(labels[key].take(rows), names)
    return targets


def _agreed(values: pa.ChunkedArray, targets: IntArray, count: int) -> tuple[IntArray, BoolArray]:
    """Give each target a row that speaks of it, and whether the rows that do so disagree."""
    rows = np.flatnonzero((targets != UNMATCHED) & np.asarray(values.is_valid()))
    speaker = np.full(count, UNMATCHED)
    speaker[targets[rows]] = rows
    differs = np.asarray(pc.not_equal(values.take(rows), values.take(speaker[targets[rows]])), bool)
    disputed = np.zeros(count, bool)
    disputed[targets[rows[differs]]] = True
    return speaker, disputed


def join_labels(inputs: pa.Table, labels: pa.Table) -> Attached:
    """A photo's own row wins over its person's. Where rows of one kind disagree, neither counts."""
    is_face = np.asarray(inputs["reason"].is_null())
    people = pc.unique(inputs["label"])
    person_of = np.asarray(pc.index_in(inputs["label"], people))[is_face]
    by_person = _targets(labels, "label", people)
    by_photo = _targets(labels, "path", inputs["path"].combine_chunks())
    levels = [(by_person, len(people), person_of), (by_photo, len(inputs), is_face)]

    places = labels.select(["sheet", "line"])
    conflicts = [places.slice(0, 0).append_column("attribute", pa.array([], pa.string()))]
    columns, per_person = {}, []
    for name in sorted(set(labels.column_names) - set(PINNED_SCHEMA.names)):
        if (
            name not in ("pose", *ANGLES)
            and not pc.count(labels[name].filter(by_photo >= 0)).as_py()
        ):
            per_person.append(name)
        chosen = np.full(len(person_of), UNMATCHED)
        for targets, count, of_faces in levels:
            speaker, disputed = _agreed(labels[name], targets, count)
            chosen = np.where(speaker[of_faces] >= 0, speaker[of_faces], chosen)
            chosen[disputed[of_faces]] = UNMATCHED
            rows = places.filter(
                np.r_[disputed, False][targets] & np.asarray(labels[name].is_valid())
            )
            conflicts.append(rows.append_column("attribute", pa.repeat(name, len(rows))))
        columns[name] = labels[name].take(pa.array(chosen, mask=chosen == UNMATCHED))
    unmatched = places.filter((by_person == UNMATCHED) & (by_photo == UNMATCHED))
    return Attached(pa.table(columns), unmatched, pa.concat_tables(conflicts), per_person)


def attach_attributes(manifest: Path, labels: pa.Table) -> Attached:
    """Join pinned labels to the faces of a manifest, and measure the poses that they leave out.

    Landmarks are streamed. Paths and labels are held in memory, and only if a sheet has rows.
    """
    with pq.ParquetFile(manifest, pre_buffer=False) as file:
        keys = ["path", "label", "reason"]
        inputs = file.read(keys) if len(labels) else file.schema_arrow.empty_table()
        joined = join_labels(inputs, labels)
        batches = file.iter_batches(columns=["landmarks", "reason"], use_threads=False)
        angles = measure_angles(
            rows["landmarks"].filter(rows["reason"].is_null()) for rows in batches
        )
    given = joined.attributes
    columns = {name: given[name] for name in given.column_names if len(given)}

    def fill(name: str, measured: pa.Array) -> None:
        columns[name] = pc.coalesce(columns[name], measured) if name in columns else measured

    for name, degrees in angles.items():
        fill(name, degrees)
    yaws = pc.unique(columns["yaw"])
    fill("pose", name_poses(as_numbers(yaws)).take(pc.index_in(columns["yaw"], yaws)))
    present = [name for name, values in columns.items() if values.null_count < len(values)]
    return replace(
        joined,
        attributes=pa.table(columns).select(sorted(present, key=column_order)),
        per_person=[name for name in joined.per_person if name in present],
    )


def follow_moves(
    attributes: pa.Table,
    per_person: Sequence[str],
    labels: IntArray,
    identities: IntArray,
    moved: BoolArray,
) -> pa.Table:
    """Give a face that cleaning moved to another person that person's values."""
    people, first = np.unique(labels, return_index=True)
    rows = np.arange(len(labels))
    rows[moved] = first[np.searchsorted(people, identities[moved])]
    for name in per_person:
        place = attributes.column_names.index(name)
        attributes = attributes.set_column(place, name, attributes[name].take(rows))
    return attributes

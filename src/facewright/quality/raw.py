"""Statistics of the faces as ingested."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import BoolArray
from facewright.attributes.table import read_unmatched
from facewright.quality.columns import all_columns, measure_columns
from facewright.quality.config import Column
from facewright.quality.drift import Profile, measure_drift
from facewright.quality.manifest import StoredFaces, among, manifest_rows
from facewright.quality.measures import (
    EXAMPLES,
    Faults,
    Measure,
    Measures,
    NotChecked,
    counted,
    listed,
    repeats,
    share,
)
from facewright.quality.people import People
from facewright.quality.streams import batches, mask
from facewright.sources.names import IMAGE_SUFFIXES

_MEASURED = {"pose", "yaw", "pitch", "roll"}
_READ_WELL = pa.array(["no_face", "no_label"])
_PHOTO_NAME = rf"(?i)({'|'.join(map(re.escape, sorted(IMAGE_SUFFIXES)))})$"


def measure_raw(
    stored: StoredFaces, columns: Mapping[str, Column], baseline: Profile | None
) -> tuple[Measures, Profile | None]:
    """Measure the faces, and profile them unless their schema is wrong."""
    if errors := stored.schema_errors():
        return {"schema_errors": Measure(len(errors), where="; ".join(errors))}, None
    rows = stored.has_face
    faces = int(rows.sum())
    people = People.of(stored.ids("identity_id", rows))
    inputs = _inputs(stored)
    numbers = {"faces": faces, "people": len(people.sizes)}
    labels = stored.labels(np.ones(faces, bool), people)
    of_columns, distributions = measure_columns(labels, all_columns(columns))
    profile = Profile.of(
        numbers | {"face_share": inputs["face_share"].value}, people.sizes, distributions
    )
    measures: Measures = {
        "schema_errors": Measure(0),
        **{name: Measure(count) for name, count in numbers.items()},
        **inputs,
        "repeated_face_ids": counted(
            faces, repeats(stored.ids("face_id", rows)).measure(among(rows))
        ),
        "repeated_photo_share": stored.repeated_photo_share(rows),
        **_geometry(stored),
        "median_faces_per_person": Measure(float(np.median(people.sizes)) if faces else math.nan),
        "most_faces_per_person": people.extreme(np.argmax, among(rows)),
        "unmatched_sheet_rows": _unmatched(stored, labels.names, faces),
    }
    return measures | of_columns | measure_drift(profile, baseline), profile


def _inputs(stored: StoredFaces) -> dict[str, Measure]:
    faceless, unreadable, unlabelled, photos = Faults(), Faults(), Faults(), 0
    why: Counter[str] = Counter()
    for start, batch in batches(stored.manifest, ["reason", "path"]):
        reasons = batch["reason"]
        # Notes beside the photos do not count, but an error page saved as 1.jpg is a failed photo.
        is_note = mask(pc.equal(reasons, "not_an_image")).copy()
        is_note[is_note] = ~mask(
            pc.match_substring_regex(batch["path"].filter(is_note), _PHOTO_NAME)
        )
        dropped = mask(reasons.is_valid()) & ~is_note
        counts = reasons.filter(dropped).value_counts().to_pylist()
        why.update({row["values"]: row["counts"] for row in counts})
        photos += int(np.sum(~is_note))
        faceless.add(dropped, start)
        unreadable.add(dropped & ~mask(pc.is_in(reasons, _READ_WELL)), start)
        unlabelled.add(mask(pc.equal(reasons, "no_label")), start)
    causes = ", ".join(f"{count:,} {reason}" for reason, count in why.most_common())
    found = faceless.measure(manifest_rows, share(photos - faceless.count, photos))
    return {
        "face_share": replace(found, where=causes and f"{causes}; {found.where}"),
        "unreadable_share": unreadable.measure(manifest_rows, share(unreadable.count, photos)),
        "unlabelled_share": unlabelled.measure(manifest_rows, share(unlabelled.count, photos)),
    }


def _points(lists: pa.Array, width: int) -> np.ndarray:
    """Give (rows, width) coordinates: NaN for a list of another length."""
    whole = mask(pc.equal(pc.list_value_length(lists), width))
    points = np.full((len(lists), width), np.nan, np.float32)
    points[whole] = np.asarray(lists.filter(whole).flatten()).reshape(-1, width)
    return points


def _sound(batch: pa.RecordBatch) -> dict[str, tuple[pa.Array, BoolArray]]:
    boxes, landmarks = _points(batch["box"], 4), _points(batch["landmarks"], 10)
    scores = np.asarray(batch["score"])
    has_area = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    return {
        "landmarks": (batch["landmarks"], np.isfinite(landmarks).all(axis=1)),
        "boxes": (batch["box"], np.isfinite(boxes).all(axis=1) & has_area),
        "scores": (batch["score"], (scores >= 0) & (scores <= 1)),
    }


def _geometry(stored: StoredFaces) -> Measures:
    """Judge what the detector found. A crop that arrived aligned has none of it."""
    faults = {part: Faults() for part in ("landmarks", "boxes", "scores")}
    seen = set()
    for start, batch in batches(stored.manifest, ["box", "landmarks", "score"]):
        for part, (values, sound) in _sound(batch).items():
            given = mask(values.is_valid()) & stored.has_face[start : start + len(batch)]
            faults[part].add(given & ~sound, start)
            seen |= {part} if given.any() else set()
    return {
        f"faces_with_bad_{part}": found.measure(manifest_rows)
        if part in seen
        else NotChecked("no face has any")
        for part, found in faults.items()
    }


def _unmatched(stored: StoredFaces, attributes: list[str], faces: int) -> Measure | NotChecked:
    rows = read_unmatched(stored.attributes)
    if not len(rows) and set(attributes) <= _MEASURED:
        return NotChecked("there is no label sheet")
    lines = defaultdict(list)
    for row in rows.slice(0, EXAMPLES).to_pylist():
        lines[row["sheet"]].append(row["line"])
    where = "; ".join(f"{sheet}, {listed('line', numbers)}" for sheet, numbers in lines.items())
    return counted(faces, Measure(len(rows), len(rows), where))

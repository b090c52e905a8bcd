"""Statistics of what cleaning left."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.cleaning.decisions import Reason
from facewright.cleaning.split import Role
from facewright.quality.columns import all_columns, measure_columns
from facewright.quality.config import Column
from facewright.quality.drift import Profile, measure_drift
from facewright.quality.manifest import StoredFaces, among
from facewright.quality.measures import Faults, Measure, Measures, counted, share
from facewright.quality.people import People
from facewright.quality.streams import chunks, gather

_REASONS = pa.array([reason.name.lower() for reason in Reason])


def measure_cleaned(
    stored: StoredFaces,
    decisions: Path,
    split: Path,
    columns: Mapping[str, Column],
    baseline: Profile | None,
) -> tuple[Measures, Profile]:
    """Measure and profile the kept faces, from the files of decisions and of roles."""
    faces = int(stored.has_face.sum())
    codes = (np.asarray(pc.index_in(names, _REASONS)) for names in chunks(decisions, "reasons"))
    reasons = gather(codes, faces, np.uint8)
    kept = reasons <= Reason.UNVERIFIED
    verified, count, rows = reasons[kept] < Reason.UNVERIFIED, int(kept.sum()), stored.rows_of(kept)
    roles = gather(map(np.asarray, chunks(split, "role", kept)), count, np.uint8)
    people = People.of(
        gather(map(np.asarray, chunks(decisions, "identities", kept)), count, np.int64)
    )
    training, testing = verified & (roles == Role.TRAIN), verified & (roles == Role.TEST)
    trained = People.of(people.of_row[training])
    in_role = np.zeros((len(people.sizes), len(Role)), bool)
    in_role[people.of_row, roles] = True
    shared = in_role.sum(axis=1) > 1
    in_two_roles = Faults().add(shared[people.of_row], 0).measure(among(rows), int(shared.sum()))

    dropped_share = share(faces - count, faces)
    numbers = {"kept_faces": count, "training_people": len(trained.sizes)}
    of_columns, distributions = measure_columns(stored.labels(kept, people), all_columns(columns))
    profile = Profile.of(numbers | {"dropped_share": dropped_share}, people.sizes, distributions)
    trained_rows = rows.copy()
    trained_rows[rows] = training
    measures: Measures = {
        **{name: Measure(value) for name, value in numbers.items()},
        "test_people": Measure(len(np.unique(people.of_row[testing]))),
        "dropped_share": Faults().add(~kept, 0).measure(among(stored.has_face), dropped_share),
        "repeated_photo_share": stored.repeated_photo_share(rows),
        "fewest_training_faces_per_person": trained.extreme(np.argmin, among(trained_rows)),
        "people_in_two_roles": counted(count, in_two_roles),
    }
    return measures | of_columns | measure_drift(profile, baseline), profile

"""The aggregates that the gates judge. No name or single face ever reaches Great Expectations."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import IntArray
from facewright.cleaning.decisions import Decisions
from facewright.cleaning.split import Role
from facewright.data.faceset import FaceSet
from facewright.quality.config import CleanStatistic, RawStatistic

_READ_WELL = ("no_face", "no_label", "not_an_image")


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def _repeats(values: pa.ChunkedArray) -> int:
    return len(values) - int(pc.count_distinct(values).as_py())


def raw_statistics(faces: FaceSet) -> dict[RawStatistic, float]:
    """Describe a FaceSet as ingested. A share of nothing is NaN, which no rule accepts."""
    dropped = faces.dropped()
    photos = len(faces.manifest) - dropped.get("not_an_image", 0)
    unlabelled = dropped.get("no_label", 0)
    unreadable = sum(count for reason, count in dropped.items() if reason not in _READ_WELL)
    landmarks = pc.list_flatten(faces.column("landmarks"), recursive=True).to_numpy()
    sound = np.isfinite(landmarks).reshape(-1, 10).all(axis=1)
    return {
        "faces": len(faces),
        "people": len(np.unique(faces.identities)),
        "face_share": _share(len(faces), photos),
        "unreadable_share": _share(unreadable, photos),
        "unlabelled_share": _share(unlabelled, photos),
        "repeated_photo_share": _share(_repeats(faces.column("sha256")), len(faces)),
        "repeated_face_ids": _repeats(faces.column("face_id")),
        "faces_with_bad_landmarks": len(faces) - int(sound.sum()),
    }


def clean_statistics(
    faces: FaceSet, decisions: Decisions, roles: IntArray
) -> dict[CleanStatistic, float]:
    """Describe what cleaning left."""
    kept = faces.select(decisions.kept)
    training = decisions.identities[decisions.verified & (roles == Role.TRAIN)]
    testing = decisions.identities[decisions.verified & (roles == Role.TEST)]
    sizes = np.unique(training, return_counts=True)[1]
    per_role = [np.unique(decisions.identities[decisions.kept & (roles == role)]) for role in Role]
    everyone = np.concatenate(per_role)
    return {
        "kept_faces": len(kept),
        "dropped_share": _share(len(faces) - len(kept), len(faces)),
        "repeated_photo_share": _share(_repeats(kept.column("sha256")), len(kept)),
        "training_people": len(sizes),
        "test_people": len(np.unique(testing)),
        "fewest_training_faces_per_person": int(sizes.min()) if len(sizes) else math.nan,
        "people_in_two_roles": len(everyone) - len(np.unique(everyone)),
    }

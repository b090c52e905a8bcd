"""Head pose as attributes: its angles, and its name."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.arrays import FloatArray
from facewright.attributes.vocabulary import VOCABULARIES
from facewright.models.pose import head_pose

ANGLES = ("yaw", "pitch", "roll")

_HALF_PROFILE_FROM, _PROFILE_FROM = 20, 55


def measure_angles(landmarks: Iterable[pa.Array]) -> dict[str, pa.Array]:
    """Give columns of whole degrees for blocks of faces, null for one without landmarks."""
    blocks: dict[str, list[pa.Array]] = {name: [pa.array([], pa.int16())] for name in ANGLES}
    for block in landmarks:
        angles = np.full((len(block), 3), np.nan, np.float32)
        points = pc.list_flatten(block).to_numpy().reshape(-1, 5, 2)
        angles[np.flatnonzero(block.is_valid())] = np.rint(head_pose(points))
        for name, degrees in zip(ANGLES, angles.T, strict=True):
            blocks[name].append(pa.array(degrees, from_pandas=True).cast(pa.int16()))
    return {name: pa.concat_arrays(blocks.pop(name)).cast(pa.string()) for name in ANGLES}


def name_poses(yaw: FloatArray) -> pa.Array:
    """Call each face frontal, half profile or profile."""
    kinds = np.digitize(np.abs(yaw), [_HALF_PROFILE_FROM, _PROFILE_FROM])
    return pa.array(VOCABULARIES["pose"]).take(pa.array(kinds, mask=np.isnan(yaw)))

"""The versions of a face that an audit sets side by side."""

from collections.abc import Callable
from functools import partial

import numpy as np

from facewright.anonymize.config import Method
from facewright.anonymize.painters import PAINTERS, Target, paint
from facewright.arrays import Crops
from facewright.deid.mask import blank_faces
from facewright.models.align import TEMPLATE
from facewright.models.boxes import Face

ORIGINAL, RELEASED, BLANKED = "original", "released", "blanked"

_BOX_XYXY = np.array([19, 11, 93, 111], np.float32)
"""Where detectors put the box of a face that is aligned."""


def _painted(method: Method, crops: Crops) -> Crops:
    target = Target(Face(_BOX_XYXY, TEMPLATE.astype(np.float32), 1), _BOX_XYXY, 0, seen=True)
    painted = crops.copy()
    for crop in painted:
        paint(crop, [target], PAINTERS[method], ())
    return painted


BASELINES: dict[str, Callable[[Crops], Crops]] = {
    BLANKED: blank_faces,
    "blur": partial(_painted, "blur"),
    "pixelate": partial(_painted, "pixelate"),
}
"""A blanked face shows what the surroundings give away. The others are `anonymize`'s methods."""
VERSIONS = (RELEASED, *BASELINES, ORIGINAL)


def all_versions(originals: Crops, released: Crops) -> dict[str, Crops]:
    """Give each of VERSIONS."""
    baselines = {name: disguise(originals) for name, disguise in BASELINES.items()}
    return {RELEASED: released, **baselines, ORIGINAL: originals}

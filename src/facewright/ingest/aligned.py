"""Tells a source of aligned crops from one of photos, or of thumbnails that only have the size."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.data.crops import sound_crop
from facewright.data.images import has_crop_header
from facewright.ingest.extract import shared_detector
from facewright.models.align import TEMPLATE, crop_transform
from facewright.models.packs import Pack
from facewright.sources.locations import Location
from facewright.sources.reading import read_entries

_SAMPLE = 64
_LEAST_SHARE = 0.75
# Crops aligned by another landmark model are about 1 px off, and hand-made crops 5 px or more.
_MOST_PIXELS_OFF = 3.0


def _is_aligned(data: bytes | None, pack: Pack) -> bool | None:
    """Say whether aligning this image again would leave it in place, or None if it is damaged."""
    if data is None:
        return None
    if not has_crop_header(data):
        return False
    if (crop := sound_crop(data)) is None:
        return None
    if (face := shared_detector(pack).main_face(crop, "central")) is None:
        return False
    # A turned head's landmarks are far from the template's, but their best fit is not.
    matrix = crop_transform(face.landmarks)
    shifts = TEMPLATE @ matrix[:, :2].T + matrix[:, 2] - TEMPLATE
    return bool(np.square(shifts).sum(axis=1).mean() <= _MOST_PIXELS_OFF**2)


def _lowest(hashes: pa.Array) -> pa.Array:
    distinct = hashes.unique()
    return distinct.take(pc.bottom_k_unstable(distinct, _SAMPLE))


def holds_aligned_crops(locations: Mapping[str, Location], listing: pa.Table, pack: Pack) -> bool:
    """Judge one source's listing by the images with the lowest hashes.

    That sample does not depend on names or order, and barely changes as the source grows.
    """
    hashes = listing["sha256"].filter(listing["reason"].is_null())
    if not len(hashes):
        return False
    # By parts, since one array cannot hold the hashes of 34 million faces.
    lowest = _lowest(pa.concat_arrays([_lowest(chunk) for chunk in hashes.chunks]))
    sampled = listing.filter(pc.is_in(listing["sha256"], lowest))
    sampled = sampled.take(np.sort(pc.index_in(lowest, sampled["sha256"])))
    verdicts: list[bool | None] = []
    for data in read_entries(locations, sampled):
        verdicts.append(_is_aligned(data, pack))
        if verdicts.count(False) > (1 - _LEAST_SHARE) * len(sampled):
            return False
    return verdicts.count(True) >= max(1, _LEAST_SHARE * (len(verdicts) - verdicts.count(None)))

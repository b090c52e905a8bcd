"""The demo's source: the ORL photos with planted label noise, and the truth to score against."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from facewright.arrays import BoolArray, Image
from facewright.data.images import decode_image
from facewright.demo.orl import orl_photos
from facewright.demo.planting import Kind, NoiseScore, Planting, plant
from facewright.files import atomic

_OUTSIDERS, _PHOTOS_PER_OUTSIDER = 4, 6
_JPEG_QUALITIES = range(80, 96)


def _label_name(label: int) -> str:
    return f"person_{label + 1:02d}"


@dataclass(frozen=True, eq=False)
class PlantedTruth:
    """What was planted. Keep it outside the source, where no stage can see it."""

    paths: list[str]
    planting: Planting
    """Row for row with `paths`."""

    def score(
        self,
        paths: Sequence[str],
        final_labels: Sequence[str | None],
        kept: Sequence[bool] | BoolArray,
    ) -> NoiseScore:
        """Score cleaning's result on `paths`, the files that reached it. No other file counts."""
        numbers = {_label_name(label): label for label in range(len(self.planting.owners))}
        final = {
            path: numbers[label]
            for path, label, is_kept in zip(paths, final_labels, kept, strict=True)
            if is_kept and label in numbers
        }
        rows = np.flatnonzero(np.isin(self.paths, paths))
        planting, paths = self.planting.select(rows), [self.paths[row] for row in rows]
        identities = np.array([final.get(path, 0) for path in paths])
        return planting.score(identities, np.array([path in final for path in paths]))


def _jpeg(photo: Image, rng: np.random.Generator) -> bytes:
    quality = (cv2.IMWRITE_JPEG_QUALITY, int(rng.choice(_JPEG_QUALITIES)))
    return cv2.imencode(".jpg", cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), quality)[1].tobytes()


def plant_noise(out: Path, seed: int = 0) -> PlantedTruth:
    """Write the ORL photos to the new folder `out`, a folder per label, with noise planted.

    Every file is a JPEG of a random quality, numbered and written in a shuffled order, so only
    the faces tell noise from the rest.
    """
    rng = np.random.default_rng(seed)
    by_person = list(orl_photos().values())
    photos = [photo for shots in by_person for photo in shots]
    people = np.repeat(np.arange(len(by_person)), [len(shots) for shots in by_person])
    outside = rng.choice(len(by_person), _OUTSIDERS, replace=False)
    outsiders = np.concatenate(
        [rng.permutation(np.flatnonzero(people == one))[:_PHOTOS_PER_OUTSIDER] for one in outside]
    )
    members = np.flatnonzero(~np.isin(people, outside))
    planting = plant(people, members, outsiders, moved=16, splits=2, copies=8, rng=rng)

    originals = [_jpeg(photo, rng) for photo in photos]
    paths = [f"{_label_name(label)}/{row:04d}.jpg" for row, label in enumerate(planting.labels)]
    with atomic(out) as partial:
        for path, photo, kind in zip(paths, planting.photos, planting.kinds, strict=True):
            data = originals[photo]
            if kind == Kind.REENCODED_COPY:
                data = _jpeg(decode_image(data).image, rng)
            (partial / path).parent.mkdir(parents=True, exist_ok=True)
            (partial / path).write_bytes(data)
    return PlantedTruth(paths, planting)

"""The demo's source: the ORL photos with planted label noise, and the truth to score against."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from facewright.arrays import BoolArray, Image
from facewright.data.images import decode_image
from facewright.demo.orl import orl_photos
from facewright.demo.planting import Kind, NoiseScore, Planting, plant
from facewright.errors import UserError
from facewright.files import atomic, write_text

_VERSION = 1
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

    def save(self, file: Path) -> None:
        """Write a JSON file."""
        planting = {name: array.tolist() for name, array in vars(self.planting).items()}
        write_text(file, json.dumps({"version": _VERSION, "paths": self.paths, **planting}))

    @classmethod
    def load(cls, file: Path) -> Self:
        """Read what `save` wrote."""
        stored = json.loads(file.read_text(encoding="utf-8"))
        if stored.pop("version") > _VERSION:
            raise UserError(f"{file}: written by a newer Facewright. Upgrade Facewright.")
        paths = stored.pop("paths")
        return cls(paths, Planting(**{name: np.array(values) for name, values in stored.items()}))

    def score(
        self,
        paths: Sequence[str],
        final_labels: Sequence[str | None],
        kept: Sequence[bool] | BoolArray,
    ) -> NoiseScore:
        """Score cleaning's result. A planted file that is not among `paths` counts as dropped."""
        numbers = {_label_name(label): label for label in range(len(self.planting.owners))}
        final = {
            path: numbers[label]
            for path, label, is_kept in zip(paths, final_labels, kept, strict=True)
            if is_kept and label in numbers
        }
        identities = np.array([final.get(path, 0) for path in self.paths])
        return self.planting.score(identities, np.array([path in final for path in self.paths]))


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

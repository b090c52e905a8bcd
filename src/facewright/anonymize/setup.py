"""Chooses a job's models, thresholds and references, once, and loads them in each process."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, get_args
from uuid import UUID, uuid4

import numpy as np

from facewright.anonymize.config import HOW_TO_TRAIN, Method
from facewright.anonymize.likeness import CLEAR_SIZE, Judge
from facewright.anonymize.new_bodies import NewBodies
from facewright.anonymize.new_faces import NewFaces, Rotation
from facewright.anonymize.outcome import Tools
from facewright.anonymize.painters import PAINTERS
from facewright.anonymize.photo import read_photo, search_photo
from facewright.anonymize.scanners import Scanner, load_scanner
from facewright.anonymize.thresholds import calibrated
from facewright.arrays import Embeddings
from facewright.cleaning.calibration import LabelThresholds
from facewright.deid.card import read_card
from facewright.deid.generator import Generator
from facewright.errors import UserError
from facewright.models.embed import Recogniser
from facewright.models.packs import Pack, find_pack
from facewright.sources.folder import walk
from facewright.sources.names import is_photo

if TYPE_CHECKING:
    from facewright.deid.ciagan.bodies import BodyGenerator

_BYSTANDER = 0.7  # the most that another face in a reference photo may measure, of the largest


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to load its tools."""

    method: Method
    detector: Pack | Path
    recogniser: Pack | None
    thresholds: LabelThresholds | None
    allow_no_face: bool
    generator: Path | None = None
    rotation: Rotation | None = None
    masks: Path | None = None
    guide: Pack | None = None
    """Whose embeddings a rotation takes. The check may have fallen back on another recogniser."""
    references: Embeddings | None = field(default=None, compare=False)
    job: UUID = field(default_factory=uuid4)
    """Workers outlive a job, and must not keep its references for the next."""

    @property
    def detector_name(self) -> str:
        """The pack's name, or the CenterFace file's."""
        return self.detector.name


@lru_cache(maxsize=1)
def _load_models(job: Setup) -> tuple[Scanner, Judge | None, "Generator | BodyGenerator | None"]:
    pack, thresholds = job.recogniser, job.thresholds
    judge = Judge(pack.recogniser, thresholds) if pack and thresholds else None
    scanner = load_scanner(job.detector)
    if job.generator and job.masks:
        from facewright.deid.ciagan.bodies import BodyGenerator

        return scanner, judge, BodyGenerator(job.generator)
    return scanner, judge, Generator(job.generator) if job.generator else None


@lru_cache(maxsize=1)
def _load_rotation(job: Setup) -> tuple[Rotation, Recogniser] | None:
    return (job.rotation, Recogniser(job.guide.recogniser)) if job.rotation and job.guide else None


def load_tools(setup: Setup, name: str = "") -> Tools:
    """Give the tools for the file of this name, loading the job's models only once."""
    scanner, judge, generator = _load_models(setup)
    painter = PAINTERS.get(setup.method)
    if isinstance(generator, Generator):
        painter = NewFaces(generator, _load_rotation(setup))
    elif generator and setup.masks:
        painter = NewBodies(generator, setup.masks, name)
    return Tools(scanner, painter, judge, setup.references, setup.allow_no_face)


def _reference_photos(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (names := sorted(filter(is_photo, walk(str(path))))):
        raise UserError(f"{path}: holds no photos. Give photos of the people who consented.")
    return [path / name for name in names]


def _reference(file: Path, scanner: Scanner, judge: Judge) -> Embeddings:
    try:
        image = read_photo(file).image
    except UserError as error:
        raise UserError(f"{file}: {error}.") from error
    faces = [face for face, sure in search_photo(scanner, image) if sure]
    faces.sort(key=lambda face: -face.size)
    if not faces or faces[0].size < CLEAR_SIZE:
        raise UserError(
            f"{file}: shows no clear face of {CLEAR_SIZE} px or more. "
            "Give a portrait of the person who consented."
        )
    if faces[1:] and faces[1].size > _BYSTANDER * faces[0].size:
        raise UserError(f"{file}: shows more than one person. Crop it to the one who consented.")
    return judge.embed(image, faces[:1])


def _method(method: Method | None, generator: Path | None) -> Method:
    """Settle the method, which a generator decides."""
    if method and method not in get_args(Method):
        raise UserError(f"{method}: no such method. Choose one of {', '.join(get_args(Method))}.")
    if not generator:
        if method and method not in PAINTERS:
            raise UserError(f"--method {method} needs a generator: {HOW_TO_TRAIN}.")
        return method or "fill"
    own = read_card(generator).method
    if method not in (None, own):
        raise UserError(
            f"{generator}: its method is {own}, not {method}. Leave out --method or --generator."
        )
    return own


def choose_setup(
    method: Method | None,
    models: str | None,
    detector: Path | None,
    consented: list[Path],
    calibration: Path | None,
    allow_no_face: bool,
    generator: Path | None = None,
    rotation: Rotation | None = None,
    masks: Path | None = None,
) -> Setup:
    """Find and try everything that a job depends on, so that a mistake stops it at the start."""
    method = _method(method, generator)
    if rotation and method != "iirc":
        raise UserError(f"--identity rotation needs an IIRC-GAN generator: {HOW_TO_TRAIN}.")
    if masks and not (generator and masks.is_dir() and not consented):
        raise UserError(
            f"--masks {masks}: give a folder of PNG masks, with a --generator for bodies and no "
            "--consented."
        )
    if method != "fill" or consented:
        pack = find_pack(models)
        judged_by = calibrated(pack, models is not None, calibration)
        generator, masks = (path and path.absolute() for path in (generator, masks))
        setup = Setup(
            method, detector or pack, *judged_by, allow_no_face, generator, rotation, masks, pack
        )
    else:
        setup = Setup(method, detector or find_pack(models), None, None, allow_no_face)
    scanner, judge, loaded = _load_models(setup)
    if isinstance(loaded, Generator) and rotation and setup.guide:
        loaded.require_guide(setup.guide.recogniser_fingerprint)
    if not (judge and consented):
        return setup
    photos = [photo for path in consented for photo in _reference_photos(path)]
    references = np.concatenate([_reference(photo, scanner, judge) for photo in photos])
    return replace(setup, references=references)

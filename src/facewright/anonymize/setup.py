"""Chooses a job's models, thresholds and references, once, and loads them in each process."""

import json
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np

from facewright.anonymize.config import Method
from facewright.anonymize.likeness import CLEAR_SIZE, Judge
from facewright.anonymize.outcome import Tools
from facewright.anonymize.painters import PAINTERS
from facewright.anonymize.photo import read_photo, search_photo
from facewright.anonymize.scanners import Scanner, load_scanner
from facewright.arrays import Embeddings
from facewright.cleaning.calibration import LabelThresholds
from facewright.errors import UserError
from facewright.models.packs import Pack, find_pack
from facewright.sources.folder import walk
from facewright.sources.names import is_photo

_BYSTANDER = 0.7  # the most that another face in a reference photo may measure, of the largest


@dataclass(frozen=True)
class Setup:
    """All that a worker needs to load its tools."""

    method: Method
    detector: Pack | Path
    recogniser: Pack | None
    thresholds: LabelThresholds | None
    allow_no_face: bool
    references: Embeddings | None = field(default=None, compare=False)
    job: UUID = field(default_factory=uuid4)
    """Workers outlive a job, and must not keep its references for the next."""

    @property
    def detector_name(self) -> str:
        """The pack's name, or the CenterFace file's."""
        return self.detector.name


@lru_cache(maxsize=1)
def _load_models(job: Setup) -> tuple[Scanner, Judge | None]:
    pack, thresholds = job.recogniser, job.thresholds
    judge = Judge(pack.recogniser, thresholds) if pack and thresholds else None
    return load_scanner(job.detector), judge


def load_tools(setup: Setup) -> Tools:
    """Give a job's tools, loading its models only once."""
    scanner, judge = _load_models(setup)
    return Tools(scanner, PAINTERS[setup.method], judge, setup.references, setup.allow_no_face)


def _stored(pack: Pack) -> LabelThresholds | None:
    from facewright.cleaning.stored import FILE

    entry = json.loads(FILE.read_bytes()).get(pack.recogniser_fingerprint)
    return LabelThresholds(**entry["labels"]) if entry else None


def _derived(pack: Pack, folder: Path) -> LabelThresholds:
    import pyarrow.parquet as pq

    from facewright.cleaning.config import MIN_FACES, CleanConfig
    from facewright.cleaning.thresholds import calibrate_labels
    from facewright.ingest.embeddings import load_embeddings
    from facewright.similarity.groups import Groups

    embeddings, fingerprint = load_embeddings(folder)
    again = "Run `facewright embed`, with the same --models, on a folder of photos per person."
    if fingerprint != pack.recogniser_fingerprint:
        raise UserError(f"{folder}: embedded by another recogniser than {pack.name}. {again}")
    try:
        labels = pq.read_table(folder / "faces.parquet", columns=["label"])["label"].to_numpy()
    except (OSError, ValueError) as error:
        raise UserError(f"{folder}: holds no readable faces.parquet. {again}") from error
    people = Groups.of(np.unique(labels, return_inverse=True)[1], labels != "", MIN_FACES)
    config = CleanConfig()
    if len(people) < config.min_people:
        raise UserError(
            f"{folder}: has {len(people)} people with {MIN_FACES} or more photos, and thresholds "
            f"need {config.min_people}. {again}"
        )
    return calibrate_labels(embeddings, people, config).labels


def _calibrated(pack: Pack, named: bool, calibration: Path | None) -> tuple[Pack, LabelThresholds]:
    if thresholds := _derived(pack, calibration) if calibration else _stored(pack):
        return pack, thresholds
    if not named:
        return _calibrated(find_pack("offline"), True, None)
    raise UserError(
        f"{pack.name}: no thresholds are stored for this recogniser, so it cannot tell who is who. "
        "Run `facewright embed` with it on a folder of photos per person, and pass the result as "
        "--calibration; or use --models offline."
    )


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


def choose_setup(
    method: Method,
    models: str | None,
    detector: Path | None,
    consented: list[Path],
    calibration: Path | None,
    allow_no_face: bool,
) -> Setup:
    """Find and try everything that a job depends on, so that a mistake stops it at the start."""
    if method not in PAINTERS:
        raise UserError(f"{method}: no such method. Choose one of {', '.join(PAINTERS)}.")
    if PAINTERS[method] or consented:
        pack = find_pack(models)
        judged_by = _calibrated(pack, models is not None, calibration)
        setup = Setup(method, detector or pack, *judged_by, allow_no_face)
    else:
        setup = Setup(method, detector or find_pack(models), None, None, allow_no_face)
    scanner, judge = _load_models(setup)
    if not (judge and consented):
        return setup
    photos = [photo for path in consented for photo in _reference_photos(path)]
    references = np.concatenate([_reference(photo, scanner, judge) for photo in photos])
    return replace(setup, references=references)

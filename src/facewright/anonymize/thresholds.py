"""Finds a recogniser whose scores have a known meaning."""

import json
from pathlib import Path

import numpy as np

from facewright.cleaning.calibration import LabelThresholds
from facewright.errors import UserError
from facewright.models.packs import Pack, find_pack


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


def calibrated(pack: Pack, named: bool, calibration: Path | None) -> tuple[Pack, LabelThresholds]:
    """Give the pack with its thresholds. One that was not `named` may give way to `offline`."""
    if thresholds := _derived(pack, calibration) if calibration else _stored(pack):
        return pack, thresholds
    if not named:
        return calibrated(find_pack("offline"), True, None)
    raise UserError(
        f"{pack.name}: no thresholds are stored for this recogniser, so it cannot tell who is who. "
        "Run `facewright embed` with it on a folder of photos per person, and pass the result as "
        "--calibration; or use --models offline."
    )

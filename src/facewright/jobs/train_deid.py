"""Trains a generator on a source, with no workspace."""

import hashlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from facewright.cluster.arguments import Work
from facewright.data.faceset import FaceSet
from facewright.deid.card import CARD_FILE, read_card
from facewright.deid.config import DeidConfig
from facewright.deid.trainers import body_training_work, training_work
from facewright.destination import refuse_inside
from facewright.errors import UserError
from facewright.ingest.embeddings import embed_faces, load_embeddings, save_embeddings
from facewright.jobs.resumable import Resumable, resumable
from facewright.jobs.train_config import DeidSettings
from facewright.models.packs import Pack
from facewright.sources.locations import Location
from facewright.training.loop import Log

_FEWEST_LABELS = 10

Prepared = tuple[FaceSet, Callable[[DeidConfig], Work]]


@dataclass(frozen=True)
class TrainedGenerator:
    generator: Path
    pack: Pack
    config: DeidConfig
    """With what was chosen for the data and the hardware filled in."""
    subject: str
    licences: list[str]
    dropped: dict[str, int]
    metrics: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        return {
            "generator": str(self.generator),
            "method": self.config.method,
            "subject": self.subject,
            "models": self.pack.name,
            "licences": self.licences,
            "dropped": self.dropped,
            **self.metrics,
            "settings": self.config.model_dump(mode="json"),
        }


def _without_partial_labels(listing: pa.Table) -> pa.Table:
    """Where folders are more likely albums than people, have ingest use and group every photo."""
    labels = listing["label"].filter(listing["reason"].is_null()).unique()
    if len(labels) >= _FEWEST_LABELS and not pc.any(pc.equal(labels, "")).as_py():
        return listing
    blank = pa.repeat("", len(listing)).cast(listing["label"].type)
    return listing.set_column(listing.column_names.index("label"), "label", blank)


def _faces(run: Resumable, config: DeidConfig) -> Prepared:
    faces = run.ingest(_without_partial_labels if config.method == "iirc" else None)
    folder, guide = faces.store.root, run.pack.recogniser
    try:
        embeddings = load_embeddings(folder)[0]
    except UserError:
        embeddings = embed_faces(faces, guide, run.workers)
        save_embeddings(folder, embeddings, run.pack.recogniser_fingerprint)
    if not (sound := np.asarray(embeddings.any(axis=1))).any():
        raise UserError(f"{run.source}: no face was found to train on. Give photos of people.")
    if not sound.all():
        faces, embeddings = faces.select(sound), embeddings[sound]
    return faces, partial(training_work, faces, embeddings, guide)


def _bodies(run: Resumable, masks: Path) -> Prepared:
    from facewright.deid.ciagan.bodies import read_bodies

    # Reading is quick, so it is done anew. The folder's name tells a run what it trained on.
    fresh = run.state / "bodies" / "fresh"
    shutil.rmtree(fresh, ignore_errors=True)
    bodies, silhouettes = read_bodies(Path(run.source), masks, fresh)
    digest = hashlib.sha256(silhouettes.tobytes() + bodies.identities.tobytes())
    for row in range(len(bodies)):
        digest.update(*bodies.encoded(np.array([row])))
    if not (folder := fresh.with_name(digest.hexdigest()[:16])).exists():
        fresh.rename(folder)
    bodies = FaceSet.open(folder)
    return bodies, partial(body_training_work, bodies, silhouettes)


def train_deid(
    source: Location,
    out: str | Path,
    models: str | None = None,
    *,
    settings: DeidSettings | None = None,
    masks: str | Path | None = None,
    workers: int | None = None,
    log: Log | None = None,
) -> TrainedGenerator:
    """Make the new or empty folder `out` a generator, or finish a run that began there.

    `models` names the pack that finds the faces and guides the training. With a folder of
    silhouette `masks`, CIAGAN learns bodies. Under torchrun, call this on every rank.
    """
    out, settings = Path(out), settings or DeidSettings()
    if masks is not None:
        refuse_inside(out, [Path(masks)])
        if settings.deid.method != "ciagan":
            raise UserError("--masks: only CIAGAN draws bodies. Add --method ciagan.")
    with resumable(source, out, models, settings, workers) as run:
        made = run.state / "generator"
        with run.preparing():
            shutil.rmtree(made, ignore_errors=True)
            faces, work = _faces(run, settings.deid) if masks is None else _bodies(run, Path(masks))
        config, metrics = run.train("deid", settings.deid, faces, work, made, log)
        with run.ranks.together():
            if run.ranks.first:
                # The card goes last, as without it the folder is no generator.
                for file in sorted(made.iterdir(), key=lambda file: file.name == CARD_FILE):
                    file.replace(out / file.name)
        card = run.ranks.of_first(read_card(out) if run.ranks.first else None)
        assert card
    licences = [*(run.pack.licences if masks is None else ()), *card.licences]
    steps = config.steps_for(len(faces))
    counts = {
        "faces": len(faces),
        "people": len(np.unique(faces.identities)),
        "steps": steps,
        "epochs": steps * config.batch_size / len(faces),
    }
    return TrainedGenerator(
        out, run.pack, config, card.subject, licences, faces.dropped(), counts | metrics
    )

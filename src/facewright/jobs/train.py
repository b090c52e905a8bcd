"""Trains a recogniser on a source as it is labelled, with nobody held out."""

import fcntl
import hashlib
import json
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from facewright.cleaning.group_photos import ingest_and_match
from facewright.cluster.config import Site, require_remote
from facewright.cluster.launch import CHECKPOINTS, launch
from facewright.data.faceset import FaceSet
from facewright.destination import refuse_inside, refuse_to_overwrite
from facewright.device import chosen_device, on_device
from facewright.errors import UserError
from facewright.files import remove_partials, write_text
from facewright.ingest.config import IngestConfig
from facewright.ingest.photos import ingest_photos
from facewright.jobs.train_config import TrainSettings
from facewright.models.packs import Pack, find_pack
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, is_address, kind_of, locate
from facewright.training.checkpoints import FREE_TO_CHANGE
from facewright.training.config import TrainConfig
from facewright.training.loop import Log
from facewright.training.ranks import Ranks, join
from facewright.training.recogniser import train_recogniser
from facewright.workspace.auto import choose_training

MODEL = "model.onnx"
UNFINISHED = "unfinished"
"""Holds the crops and the checkpoints, which are personal data, until the model is written."""


@dataclass(frozen=True)
class Trained:
    model: Path
    pack: Pack
    config: TrainConfig
    """With what was chosen for the data and the hardware filled in."""
    dropped: dict[str, int]
    metrics: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        about = {"model": str(self.model), "models": self.pack.name, "dropped": self.dropped}
        return about | self.metrics | {"settings": self.config.model_dump(mode="json")}


def _hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@contextmanager
def _locked(file: Path, wait: bool) -> Iterator[None]:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise UserError(
                f"{file.parents[1]}: another run is training here. Wait for it, or stop it."
            ) from None
        yield


def _ingest(
    source: Location, state: Path, pack: Pack, config: IngestConfig, workers: int | None
) -> FaceSet:
    """Ingest, unless an interrupted run has done so, or a rank that shares this folder."""
    with _locked(state / "ingest.lock", wait=True):
        listing, digest = list_source(source, state / "listing.parquet"), hashlib.sha256()
        for batch in listing.select(["path", "label", "sha256"]).to_batches(1 << 16):
            digest.update(json.dumps(batch.to_pydict()).encode())
        models = (pack.detector_fingerprint, pack.recogniser_fingerprint)
        folder = state / "faces" / _hash(digest.hexdigest(), models, config.model_dump())
        if not folder.exists():
            shutil.rmtree(folder.parent, ignore_errors=True)
            # Matching embeds every face, and can do nothing for crops.
            crops = config.aligned or kind_of(source) == "recordio"
            ingest = ingest_and_match if config.match_label and not crops else ingest_photos
            ingest(source, listing, folder, pack, config, b"", workers)
    return FaceSet.open(folder)


def _settle(settings: TrainSettings, faces: int, folder: Path) -> TrainConfig:
    """Choose what was left open. A run that resumes on other hardware changes only its device."""
    file, given = folder / "chosen.json", settings.train.model_dump(exclude_unset=True)
    chosen = choose_training("train", given, faces, settings.compute)
    if not file.exists():
        if folder.parent.exists():
            print(
                "  The unfinished run here had other faces or settings. Starting from step 0.",
                file=sys.stderr,
            )
        write_text(file, json.dumps({key: chosen[key] for key in chosen.keys() - FREE_TO_CHANGE}))
    return TrainConfig.model_validate(chosen | json.loads(file.read_text()) | given)


def _train(
    faces: FaceSet, pack: Pack, out: Path, settings: TrainSettings, ranks: Ranks, log: Log | None
) -> Trained:
    given = settings.train.model_dump(mode="json", exclude_unset=True, exclude=FREE_TO_CHANGE)
    keys = ranks.collect(_hash(faces.store.root.name, len(faces), given))
    if len(set(keys)) > 1:
        raise UserError("The nodes have different photos, models or settings. Give all the same.")
    folder = out.resolve() / UNFINISHED / "runs" / keys[0]
    config = ranks.of_first(_settle(settings, len(faces), folder) if ranks.first else None)
    assert config
    work = partial(train_recogniser, faces=faces, teacher=pack.recogniser, config=config)
    if ranks.size == 1:
        owner = _owner(out / UNFINISHED)
        site = Site(settings.compute, settings.remote, owner, "train", keys[0], folder, False)
        metrics = launch(work, out / MODEL, site, log)
    else:
        metrics = work(out=out / MODEL, checkpoints=folder / CHECKPOINTS, log=log)
        metrics["ranks"] = ranks.size
    return Trained(out / MODEL, pack, config, faces.dropped(), metrics)


def _owner(state: Path) -> str:
    """Give the run's name on the remote."""
    if not (file := state / "owner").exists():
        write_text(file, secrets.token_hex(8))
    return file.read_text()


def train_source(
    source: Location,
    out: str | Path,
    models: str | None = None,
    *,
    settings: TrainSettings | None = None,
    workers: int | None = None,
    log: Log | None = None,
) -> Trained:
    """Write `model.onnx` into the new or empty folder `out`, or finish a run that began there.

    `models` names the pack that finds the faces and, by default, is fine-tuned. `log` gets a step
    and its metrics while training runs. Under torchrun, call this on every rank.
    """
    source, out, settings = locate(source, Path()), Path(out), settings or TrainSettings()
    state, workers = out / UNFINISHED, workers or settings.compute.workers
    device = chosen_device(settings.compute.device)
    with on_device(device), join("cpu") as ranks, ExitStack() as held:
        with ranks.together():
            kind_of(source)  # says so if there is none
            if not is_address(source) and Path(source).is_dir():
                refuse_inside(out, [Path(source)])
            if not any(state.glob("*.lock")):
                refuse_to_overwrite(out)
            if ranks.size > 1 and (settings.compute.ranks or settings.remote):
                raise UserError(
                    "torchrun has started the ranks already. Leave out compute and storage.remote."
                )
            if settings.compute.launcher != "local":
                require_remote(settings.remote)
            pack = find_pack(models)
        with ranks.together():
            if ranks.first:
                held.enter_context(_locked(state / "run.lock", wait=False))
        try:
            with ranks.together():
                faces = _ingest(source, state, pack, settings.ingest, workers)
        except UserError:
            if not (state / "runs").exists():
                shutil.rmtree(state, ignore_errors=True)
            raise
        result = _train(faces, pack, out, settings, ranks, log)
    if ranks.first:
        remove_partials(out)
    shutil.rmtree(state, ignore_errors=True)  # Ranks that share it all do this.
    return result

"""What `train` and `train-deid` share: a folder that holds an unfinished run, and its launch."""

import fcntl
import hashlib
import json
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from facewright.cleaning.group_photos import ingest_and_match
from facewright.cluster.arguments import Work
from facewright.cluster.config import Site, require_remote
from facewright.cluster.launch import CHECKPOINTS, launch
from facewright.data.faceset import FaceSet
from facewright.destination import refuse_inside, refuse_to_overwrite
from facewright.device import chosen_device, on_device
from facewright.errors import UserError
from facewright.files import remove_partials, write_text
from facewright.ingest.embeddings import save_embeddings
from facewright.ingest.photos import ingest_photos
from facewright.jobs.train_config import RunSettings
from facewright.models.packs import Pack, find_pack
from facewright.sources.listing import list_source
from facewright.sources.locations import Location, is_address, kind_of, locate
from facewright.training.checkpoints import FREE_TO_CHANGE
from facewright.training.config import RunConfig
from facewright.training.loop import Log
from facewright.training.ranks import Ranks, join
from facewright.workspace.auto import choose_training

UNFINISHED = "unfinished"
"""Holds the crops and the checkpoints, which are personal data, until the model is written."""

Settled = TypeVar("Settled", bound=RunConfig)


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


@dataclass(frozen=True)
class Resumable:
    """A training run that owns its folder. Every rank makes the same calls."""

    source: Location
    state: Path
    pack: Pack
    settings: RunSettings
    workers: int | None
    ranks: Ranks

    @contextmanager
    def preparing(self) -> Iterator[None]:
        """Read the source, one rank at a time. A mistake in it leaves nothing behind."""
        try:
            with self.ranks.together(), _locked(self.state / "ingest.lock", wait=True):
                yield
        except UserError:
            if not (self.state / "runs").exists():
                shutil.rmtree(self.state, ignore_errors=True)
            raise

    def ingest(self, relabel: Callable[[pa.Table], pa.Table] | None = None) -> FaceSet:
        """Ingest, unless an interrupted run has done so, or a rank that shares this folder."""
        source, pack, config = self.source, self.pack, self.settings.ingest
        listing, digest = list_source(source, self.state / "listing.parquet"), hashlib.sha256()
        listing = relabel(listing) if relabel else listing
        for batch in listing.select(["path", "label", "sha256"]).to_batches(1 << 16):
            digest.update(json.dumps(batch.to_pydict()).encode())
        models = (pack.detector_fingerprint, pack.recogniser_fingerprint)
        folder = self.state / "faces" / _hash(digest.hexdigest(), models, config.model_dump())
        if not folder.exists():
            shutil.rmtree(folder.parent, ignore_errors=True)
            arguments = source, listing, folder, pack, config, b"", self.workers
            # Matching embeds every face, and can do nothing for crops.
            if config.match_label and not (config.aligned or kind_of(source) == "recordio"):
                save_embeddings(folder, ingest_and_match(*arguments)[1], models[1])
            else:
                ingest_photos(*arguments)
        return FaceSet.open(folder)

    def _settle(self, section: str, config: Settled, faces: int, folder: Path) -> Settled:
        """Choose what was left open. Resuming on other hardware changes only the device."""
        file, given = folder / "chosen.json", config.model_dump(exclude_unset=True)
        chosen = choose_training(section, given, faces, self.settings.compute)
        if not file.exists():
            if folder.parent.exists():
                print(
                    "  The unfinished run here had other faces or settings. Starting from step 0.",
                    file=sys.stderr,
                )
            fixed = {key: chosen[key] for key in chosen.keys() - FREE_TO_CHANGE}
            write_text(file, json.dumps(fixed))
        return config.model_validate(chosen | json.loads(file.read_text()) | given)

    def _owner(self) -> str:
        """Give the run's name on the remote."""
        if not (file := self.state / "owner").exists():
            write_text(file, secrets.token_hex(8))
        return file.read_text()

    def train(
        self,
        section: str,
        config: Settled,
        faces: FaceSet,
        work_for: Callable[[Settled], Work],
        out: Path,
        log: Log | None,
    ) -> tuple[Settled, dict[str, float]]:
        """Train from the last checkpoint, and give the full settings and the last metrics."""
        given = config.model_dump(mode="json", exclude_unset=True, exclude=FREE_TO_CHANGE)
        ranks, settings = self.ranks, self.settings
        key, *others = ranks.collect(_hash(faces.store.root.name, len(faces), given))
        if set(others) - {key}:
            raise UserError(
                "The nodes have different photos, models or settings. Give all the same."
            )
        folder = self.state.resolve() / "runs" / key
        config = ranks.of_first(
            self._settle(section, config, len(faces), folder) if ranks.first else config
        )
        work = work_for(config)
        if ranks.size > 1:
            metrics = work(out=out, checkpoints=folder / CHECKPOINTS, log=log)
            return config, metrics | {"ranks": ranks.size}
        site = Site(settings.compute, settings.remote, self._owner(), section, key, folder, False)
        return config, launch(work, out, site, log)


@contextmanager
def resumable(
    source: Location, out: Path, models: str | None, settings: RunSettings, workers: int | None
) -> Iterator[Resumable]:
    """Take the new, empty or unfinished folder `out`, and clear the run's state on success."""
    source, state = locate(source, Path()), out / UNFINISHED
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
        yield Resumable(source, state, pack, settings, workers or settings.compute.workers, ranks)
    if ranks.first:
        remove_partials(out)
    shutil.rmtree(state, ignore_errors=True)  # Ranks that share it all do this.

"""The demo's workspace. The planted truth stays in this process, where no stage can see it."""

import shutil
import tempfile
from pathlib import Path

from facewright.cleaning.ledger import read_ledger
from facewright.demo.noise import PlantedTruth, plant_noise
from facewright.demo.planting import NoiseScore
from facewright.errors import UserError
from facewright.files import atomic
from facewright.sources.listing import list_source
from facewright.workspace.accept import opt_in
from facewright.workspace.create import create_workspace
from facewright.workspace.layout import Workspace
from facewright.workspace.signoffs import OptIn, load_signoffs

_SETTINGS = ("audit.detected_faces=100", "audit.clips=2")
_OPT_IN = "The demo's faces are public research data, released only to show the pipeline."


def set_up_demo(folder: Path, overrides: list[str]) -> tuple[Workspace, PlantedTruth]:
    """Make the demo's workspace, or find the one that an earlier demo made."""
    workspace = Workspace(folder.resolve())
    photos = workspace.root / "photos"
    with tempfile.TemporaryDirectory() as scratch:
        planted = Path(scratch, "photos")
        truth = plant_noise(planted)
        if workspace.root.is_dir() and any(workspace.root.iterdir()):
            if not (photos.is_dir() and list_source(photos).equals(list_source(planted))):
                raise UserError(
                    f"{folder}: holds something other than the demo. Name a new folder."
                )
        else:
            with atomic(photos) as partial:
                shutil.copytree(planted, partial)
    if not workspace.exists():
        create_workspace(folder, photos, "offline", [*_SETTINGS, *overrides])
    if not load_signoffs(workspace, OptIn):
        opt_in(workspace, _OPT_IN, "always")
    return workspace, truth


def score_cleaning(workspace: Workspace, truth: PlantedTruth) -> NoiseScore:
    """Score the files that gave a face: what ingest dropped is no credit to cleaning."""
    table = read_ledger(workspace.out / "dataset")
    ledger = table.filter(table["role"].is_valid()).to_pydict()
    return truth.score(ledger["path"], ledger["identity"], ledger["kept"])

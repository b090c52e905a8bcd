"""Where things are in a workspace."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from facewright.errors import UserError

STARTER = Path(__file__).parents[1] / "starter"
"""The packaged `conf` folder and pipeline."""
TEST_SETS, PREPARED = "out/test_sets", "prepared"
"""A named set's crops are in TEST_SETS/NAME/PREPARED."""


@dataclass(frozen=True)
class Workspace:
    """A folder made by `facewright init`."""

    root: Path

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Open an existing workspace."""
        workspace = cls(folder.resolve())
        if not workspace.exists():
            raise UserError(
                f"{workspace.root}: not a Facewright workspace (it needs conf/config.yaml and "
                ".dvc). Name one with -C DIR, or make one: facewright init DIR --source PHOTOS"
            )
        return workspace

    def exists(self) -> bool:
        return self.config.is_file() and (self.root / ".dvc").is_dir()

    @property
    def config(self) -> Path:
        """The user's settings."""
        return self.root / "conf" / "config.yaml"

    @property
    def resolved(self) -> Path:
        """The values chosen for settings left at `auto`."""
        return self.root / "resolved.yaml"

    @property
    def params(self) -> Path:
        return self.root / "params.yaml"

    @property
    def pipeline(self) -> Path:
        return self.root / "dvc.yaml"

    @property
    def listing(self) -> Path:
        return self.root / "inputs" / "listing.parquet"

    @property
    def labels(self) -> Path:
        """The pinned content of the label sheets."""
        return self.root / "inputs" / "labels.parquet"

    @property
    def choices(self) -> Path:
        """What a person chose in the gallery."""
        return self.root / "inputs" / "choices.csv"

    @property
    def baseline(self) -> Path:
        """The accepted statistics that drift is measured from."""
        return self.root / "baseline.json"

    @property
    def salt(self) -> Path:
        return self.root / "inputs" / "salt"

    @property
    def out(self) -> Path:
        return self.root / "out"

    @property
    def scores(self) -> Path:
        """The results on each named test set."""
        return self.out / "scores"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics"

    @property
    def state(self) -> Path:
        """What belongs to this machine alone, outside git and DVC."""
        return self.root / ".facewright"

    @property
    def tracked_as(self) -> Path:
        """In a worker's copy, the name under which all workers' copies are one to MLflow."""
        return self.state / "tracked-as"

    @property
    def open_parent(self) -> Path:
        """The id of the MLflow run under which plain `dvc repro` is putting its stages."""
        return self.state / "parent-run"

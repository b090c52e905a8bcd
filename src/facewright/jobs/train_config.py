"""The settings of `train` and `train-deid`, with the names and defaults of a workspace's."""

from facewright.cluster.config import ComputeConfig, Remote
from facewright.config import Config
from facewright.deid.config import DeidConfig
from facewright.ingest.config import IngestConfig
from facewright.training.config import TrainConfig


class RunSettings(Config):
    """How a source is read, and where training runs."""

    ingest: IngestConfig = IngestConfig()
    compute: ComputeConfig = ComputeConfig()
    remote: Remote | None = None
    """As `storage.remote`."""


class TrainSettings(RunSettings):
    train: TrainConfig = TrainConfig()
    """Where they are not given, `steps`, `device` and `precision` fit the data and the hardware."""


class DeidSettings(RunSettings):
    deid: DeidConfig = DeidConfig()
    """Where they are not given, `steps`, `device` and `precision` fit the data and the hardware."""


def _composed(section: str, overrides: list[str]) -> dict[str, object]:
    from facewright.workspace.one_shot_settings import command_settings

    found = command_settings(overrides, (section, "ingest", "compute", "storage.remote"))
    names = section, "ingest", "compute"
    return {name: getattr(found, name) for name in names} | {"remote": found.storage.remote}


def train_settings(*overrides: str) -> TrainSettings:
    """Compose presets and values as the command line does: `train=iresnet50`, `train.epochs=20`."""
    return TrainSettings.model_validate(_composed("train", list(overrides)))


def deid_settings(*overrides: str) -> DeidSettings:
    """Compose presets and values as the command line does: `deid=iirc_paper`, `deid.epochs=20`."""
    return DeidSettings.model_validate(_composed("deid", list(overrides)))

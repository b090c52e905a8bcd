"""The settings of `train`. They have the names and defaults that they have in a workspace."""

from facewright.cluster.config import ComputeConfig, Remote
from facewright.config import Config
from facewright.ingest.config import IngestConfig
from facewright.training.config import TrainConfig


class TrainSettings(Config):
    """What training on a source depends on, and where it runs."""

    ingest: IngestConfig = IngestConfig()
    train: TrainConfig = TrainConfig()
    """Where they are not given, `steps`, `device` and `precision` fit the data and the hardware."""
    compute: ComputeConfig = ComputeConfig()
    remote: Remote | None = None
    """As `storage.remote`."""

"""The settings of a job. They have the names and defaults that they have in a workspace."""

from facewright.cleaning.config import CleanConfig, DeduplicateConfig
from facewright.config import Config
from facewright.ingest.config import IngestConfig


class CleanSettings(Config):
    """What cleaning a source depends on."""

    ingest: IngestConfig = IngestConfig()
    clean: CleanConfig = CleanConfig()
    deduplicate: DeduplicateConfig = DeduplicateConfig()

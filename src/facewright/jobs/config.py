"""The settings of a job. They have the names and defaults that they have in a workspace."""

from typing import Any

from facewright.attributes.config import AttributesConfig
from facewright.cleaning.config import CleanConfig, DeduplicateConfig
from facewright.config import Config
from facewright.ingest.config import IngestConfig


class CleanSettings(Config):
    """What cleaning depends on."""

    ingest: IngestConfig = IngestConfig()
    clean: CleanConfig = CleanConfig()
    deduplicate: DeduplicateConfig = DeduplicateConfig()
    attributes: AttributesConfig = AttributesConfig()
    """Its sheets give the groups whose retention is reported."""

    def reported(self, photos: bool = True) -> dict[str, Any]:
        """Give those that bear on the decisions. The others hold paths, which may name a person."""
        unused: dict[str, Any] = {"attributes": True}
        if not photos:
            unused |= {"ingest": True, "clean": {"copy_difference"}}
            unused |= {"deduplicate": {"copy_difference"}}
        return self.model_dump(mode="json", exclude=unused)

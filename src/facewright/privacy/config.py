"""Settings for the privacy audit."""

from pydantic import Field

from facewright.config import Config


class AuditConfig(Config):
    """What a candidate must meet. A `max_` limit is on top of what luck alone could give."""

    false_accept_rate: float = Field(default=1e-3, gt=0, le=0.1)
    """The share of strangers' pairs that may match, which sets the threshold of a match."""
    max_reidentification: float = Field(default=0.03, ge=0, le=1)
    """The share of a person's (released, original) pairs that match, averaged over people."""
    max_rank1: float = Field(default=0.05, ge=0, le=1)
    """The share of a person's released faces whose nearest original is theirs, averaged."""
    max_impersonation: float = Field(default=0.05, ge=0, le=1)
    """The share of a person's released faces that look like another real person, averaged."""
    min_detection: float = Field(default=0.95, ge=0, le=1)
    """The share of released faces in which the detector must still find a face."""
    min_original_tar: float = Field(default=0.5, gt=0, le=1)
    """A recogniser that matches less of the originals than this cannot vouch for a release."""
    min_people: int = Field(default=10, ge=2)
    """With fewer people, luck could hide a leak, and the audit is inconclusive."""

"""Settings of CIAGAN."""

from facewright.config import Config, Device, Precision
from facewright.deid.iirc import config as iirc

RUN_DEFAULTS = {"batch_size": 8, "warmup_share": 0.03}
"""The run's settings where the user gives none."""


class CiaganConfig(Config):
    """The networks and the losses."""


def suggest_steps(faces: int, device: Device, precision: Precision, cores: int) -> int:
    """Give the training steps that suit this many training faces on this hardware."""
    return iirc.suggest_steps(faces, device, precision, cores)

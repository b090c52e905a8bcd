"""Settings for training a generator, and for replacing a dataset's faces with it."""

from typing import Any, Literal

from pydantic import Field, model_validator

from facewright.config import Config, Device, Precision
from facewright.deid.ciagan import config as of_ciagan
from facewright.deid.iirc import config as of_iirc
from facewright.training.config import RunConfig, cpu_speed

_FEWEST_STEPS, _MOST_GPU_STEPS = 500, 100_000

Method = Literal["iirc", "ciagan"]
Identity = Literal["per_person", "unlinkable", "rotation"]
MOST_VERSIONS = 10


class DeidConfig(RunConfig):
    """A generator's training. The method supplies the run's settings that are not given."""

    batch_size: int = Field(default=int(of_iirc.RUN_DEFAULTS["batch_size"]), ge=2)
    """Faces in each step, over all ranks together. CIAGAN has its own default."""
    warmup_share: float = Field(default=of_iirc.RUN_DEFAULTS["warmup_share"], ge=0, lt=1)
    """The share of the steps over which the rate rises. CIAGAN has its own default."""
    method: Method = "iirc"
    """IIRC-GAN needs no labels. CIAGAN needs them, and keeps the pose and the mouth's shape."""
    iirc: of_iirc.IircConfig = of_iirc.IircConfig()
    ciagan: of_ciagan.CiaganConfig = of_ciagan.CiaganConfig()

    @model_validator(mode="before")
    @classmethod
    def _with_the_methods_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        method = of_ciagan if given.get("method") == "ciagan" else of_iirc
        return {**method.RUN_DEFAULTS, **given}


class CandidateConfig(Config):
    """How a dataset's faces are replaced. No change here retrains the generator."""

    identity: Identity = "per_person"
    """`per_person`: one keyed new face for each person. `unlinkable`: a fresh one for each photo.
    `rotation` (IIRC-GAN) uses no labels, and is pseudonymisation: known pairs can undo it."""
    rotation_version: int = Field(default=1, ge=1, le=MOST_VERSIONS)
    """Each version of one key's rotation gives everybody another pseudonym."""
    false_match_rate: float = Field(default=1e-3, gt=0, le=0.1)
    """The share of strangers that would match a face's original, and again its other photos.
    A face that matches is filled, so a higher rate fills more."""


def suggest_steps(
    faces: int, device: Device, precision: Precision, cores: int, method: Method = "iirc"
) -> int:
    """Give the training steps that suit this many training faces on this hardware."""
    own = of_ciagan if method == "ciagan" else of_iirc
    wanted: int = max(round(own.STEPS_PER_FACE * faces), _FEWEST_STEPS)
    if device == "cuda":
        return min(wanted, _MOST_GPU_STEPS)
    on_two_cores = min(wanted, own.MOST_CPU_STEPS)
    # Batches this small gain nothing beyond eight cores.
    return int(round(on_two_cores * cpu_speed(precision, min(cores, 8)), -1))

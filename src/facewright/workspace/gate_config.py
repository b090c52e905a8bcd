"""The rules that a candidate must meet to become the champion."""

from typing import Literal

from pydantic import Field, field_validator

from facewright.config import Config


class GateConfig(Config):
    """When `run` moves the alias `champion`."""

    automatic: bool = True
    """Move the alias when the rules pass. If false, only `promote` moves it."""
    track: Literal[100, 500, 1000] | None = 1000
    """The FRUITS budget, in ms, that the median latency must fit; null for none."""
    accuracy: Literal["better", "no_worse"] = "better"
    """How the candidate must stand to the champion. Against the pack, `no_worse` is enough."""
    tolerance: float = Field(0.01, ge=0, le=1)
    """The largest loss, as a fraction, that counts as `no_worse` while it may still be chance."""
    fmr: float | None = Field(None, ge=1e-9, le=0.1)
    """The FMR at which models are judged; null for the lowest that most subsets support."""
    fairness: Literal["where_measured", "required", "skip"] = "where_measured"
    """No group may fare worse. `required` also refuses where no groups can be measured."""
    max_ser: float | None = Field(None, ge=1)
    """The most that the worst group's FNMR may be over the best's; null for no limit."""

    @field_validator("fmr")
    @classmethod
    def _power_of_ten(cls, fmr: float | None) -> float | None:
        if fmr and not f"{fmr:e}".startswith("1.000000e"):
            raise ValueError("rates are measured at powers of ten, such as 1e-4")
        return fmr

"""Facewright: from noisy face photos to a cleaned dataset, a recogniser and a safe release."""

from facewright import telemetry

__version__ = "0.1.0"

telemetry.opt_out()

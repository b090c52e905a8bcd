"""Checkpoints that are written whole or not at all, and resume only the run that wrote them."""

import hashlib
import pickle
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import torch
from torch import nn
from torch.optim import Optimizer

from facewright.data.faceset import FaceSet
from facewright.errors import UserError
from facewright.files import atomic
from facewright.training.config import RunConfig

_VERSION = 1


@dataclass
class Tally:
    """How far a run has come."""

    step: int = 0
    skipped: int = 0
    skipped_in_a_row: int = 0
    unreported: list[dict[str, float]] = field(default_factory=list)
    """The values of each step since the last report."""
    reported: dict[str, float] = field(default_factory=dict)
    """The averages in the last report."""


def _fingerprint(faces: FaceSet, config: RunConfig) -> str:
    settings = config.model_dump_json(exclude={"checkpoint_seconds"})
    digest = hashlib.sha256(f"{_VERSION} {settings}".encode())
    digest.update(faces.column("face_id").to_numpy().tobytes())
    digest.update(faces.identities.tobytes())
    return digest.hexdigest()


class Checkpoint:
    """The latest state of one run, as a file in `folder`."""

    def __init__(
        self,
        folder: Path,
        networks: nn.Module,
        optimisers: Sequence[Optimizer],
        faces: FaceSet,
        config: RunConfig,
    ) -> None:
        self._file = folder / "checkpoint.pt"
        self._parts: list[nn.Module | Optimizer] = [networks, *optimisers]
        self._fingerprint = _fingerprint(faces, config)
        self._seconds = config.checkpoint_seconds
        self._saved_at = time.monotonic()

    def restore(self) -> Tally:
        """Load the saved state, if there is one, and say how far the run had come."""
        if not self._file.exists():
            return Tally()
        way_out = "Delete it to train from the start."
        try:
            saved = torch.load(self._file, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise UserError(f"{self._file}: this checkpoint is damaged. {way_out}") from error
        if saved["fingerprint"] != self._fingerprint:
            raise UserError(
                f"{self._file}: this checkpoint is from a run with other faces, labels or "
                f"settings. {way_out}"
            )
        for part, state in zip(self._parts, saved["states"], strict=True):
            part.load_state_dict(state)
        return Tally(**saved["tally"])

    def save_if_due(self, tally: Tally) -> None:
        """Replace the file if the time between checkpoints has passed."""
        if time.monotonic() - self._saved_at < self._seconds:
            return
        states = [part.state_dict() for part in self._parts]
        with atomic(self._file) as partial:
            torch.save(
                {"fingerprint": self._fingerprint, "tally": asdict(tally), "states": states},
                partial,
            )
        self._saved_at = time.monotonic()

"""Trains a recogniser on a source as it is labelled, with nobody held out."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from facewright.cluster.arguments import Work
from facewright.jobs.resumable import resumable
from facewright.jobs.train_config import TrainSettings
from facewright.models.packs import Pack
from facewright.sources.locations import Location
from facewright.training.config import TrainConfig
from facewright.training.loop import Log
from facewright.training.recogniser import train_recogniser

MODEL = "model.onnx"


@dataclass(frozen=True)
class Trained:
    model: Path
    pack: Pack
    config: TrainConfig
    """With what was chosen for the data and the hardware filled in."""
    dropped: dict[str, int]
    metrics: dict[str, float]

    def to_json(self) -> dict[str, Any]:
        about = {"model": str(self.model), "models": self.pack.name, "dropped": self.dropped}
        return about | self.metrics | {"settings": self.config.model_dump(mode="json")}


def train_source(
    source: Location,
    out: str | Path,
    models: str | None = None,
    *,
    settings: TrainSettings | None = None,
    workers: int | None = None,
    log: Log | None = None,
) -> Trained:
    """Write `model.onnx` into the new or empty folder `out`, or finish a run that began there.

    `models` names the pack that finds the faces and, by default, is fine-tuned. `log` gets a step
    and its metrics while training runs. Under torchrun, call this on every rank.
    """
    model, settings = Path(out) / MODEL, settings or TrainSettings()
    with resumable(source, model.parent, models, settings, workers) as run:
        with run.preparing():
            faces = run.ingest()

        def work(config: TrainConfig) -> Work:
            return partial(
                train_recogniser, faces=faces, teacher=run.pack.recogniser, config=config
            )

        config, metrics = run.train("train", settings.train, faces, work, model, log)
    return Trained(model, run.pack, config, faces.dropped(), metrics)

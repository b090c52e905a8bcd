"""The `train` command."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show

if TYPE_CHECKING:
    from facewright.jobs.train import Trained
    from facewright.jobs.train_config import TrainSettings

_SECTIONS = ("train", "ingest", "compute", "storage.remote")


def _settings(overrides: list[str]) -> "TrainSettings":
    from facewright.jobs.train_config import TrainSettings
    from facewright.workspace.one_shot_settings import command_settings

    found = command_settings(overrides, _SECTIONS)
    return TrainSettings(
        ingest=found.ingest, train=found.train, compute=found.compute, remote=found.storage.remote
    )


def _lines(result: "Trained") -> list[tuple[str, str]]:
    config, found = result.config, result.metrics
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in result.dropped.items())
    start = f"{Path(result.pack.name).name}, fine-tuned"
    hardware = f"{found['ranks']} x {config.device}, {config.precision}"
    return [
        ("Faces", f"{found['faces']:,} of {found['people']:,} people"),
        ("Dropped", dropped or "nothing"),
        ("Network", start if config.backbone == "teacher" else config.backbone),
        ("Trained", f"{found['steps']:,} steps, {found['epochs']:.1f} epochs, on {hardware}"),
        ("Last loss", f"{found['loss']:.3f}; score it on other people with `facewright evaluate`"),
        ("Model", short(result.model)),
    ]


def train(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A folder, archive, table, RecordIO file or s3:// prefix."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder, or an interrupted run's.")
    ],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=VALUE", help="Settings under train, ingest or compute, or storage.remote."
        ),
    ] = None,
    models: Models = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Train a face recogniser, and write it as model.onnx.

    Takes the labels as they are, and by default fine-tunes the pack's recogniser. After an
    interruption, the same command goes on from the last checkpoint.

    \b
    Examples:
      facewright train cleaned/kept --out model
      facewright train train.rec --out model train.backbone=iresnet50 train.epochs=20
      torchrun --nproc-per-node 8 -m facewright train train.rec --out model
    """
    settings, first = _settings(overrides or []), os.environ.get("RANK", "0") == "0"
    from facewright.jobs.train import train_source

    with ExitStack() as tracking:
        run = None
        if first and os.environ.get("MLFLOW_TRACKING_URI"):
            from facewright.lineage.one_shot import log_pack, one_shot_run

            run = tracking.enter_context(one_shot_run("train"))
        log = run.log_step if run else None
        result = train_source(source, out, models, settings=settings, workers=workers, log=log)
        if first:
            show(as_json, result.to_json(), _lines(result))
        if run:
            log_pack(run, result.pack)
            run.log_params({"train": result.config.model_dump(mode="json")})
            run.log_metrics(result.metrics)

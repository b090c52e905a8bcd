"""The `train` and `train-deid` commands."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show
from facewright.errors import UserError

if TYPE_CHECKING:
    from facewright.jobs.train import Trained
    from facewright.jobs.train_deid import TrainedGenerator

Result = TypeVar("Result", "Trained", "TrainedGenerator")
Lines = list[tuple[str, str]]
Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE", help="A folder, archive, table, RecordIO file or s3:// prefix."
    ),
]
Out = Annotated[
    Path, typer.Option(metavar="DIR", help="A new or empty folder, or an interrupted run's.")
]


def _shared_lines(result: "Trained | TrainedGenerator", network: str, what: str = "Faces") -> Lines:
    config, found = result.config, result.metrics
    dropped = ", ".join(f"{count:,} {reason}" for reason, count in result.dropped.items())
    hardware = f"{found['ranks']} x {config.device}, {config.precision}"
    return [
        (what, f"{found['faces']:,} of {found['people']:,} people"),
        ("Dropped", dropped or "nothing"),
        ("Network", network),
        ("Trained", f"{found['steps']:,} steps, {found['epochs']:.1f} epochs, on {hardware}"),
    ]


def _lines(result: "Trained") -> Lines:
    start, backbone = f"{Path(result.pack.name).name}, fine-tuned", result.config.backbone
    loss = result.metrics["loss"]
    return [
        *_shared_lines(result, start if backbone == "teacher" else backbone),
        ("Last loss", f"{loss:.3f}; score it on other people with `facewright evaluate`"),
        ("Model", short(result.model)),
    ]


def _generator_lines(result: "TrainedGenerator") -> Lines:
    return [
        *_shared_lines(result, result.config.method, result.subject.capitalize()),
        *(("Licence", terms) for terms in result.licences),
        ("Generator", f"{short(result.generator)}; give it to `facewright anonymize --generator`"),
    ]


def _run(
    command: str,
    section: str,
    job: Callable[..., Result],
    lines: Callable[[Result], Lines],
    as_json: bool,
) -> None:
    """Train, and on the first rank track the run and show its result."""
    first = os.environ.get("RANK", "0") == "0"
    with ExitStack() as tracking:
        run = None
        if first and os.environ.get("MLFLOW_TRACKING_URI"):
            from facewright.lineage.one_shot import log_pack, one_shot_run

            run = tracking.enter_context(one_shot_run(command))
        result = job(log=run.log_step if run else None)
        if first:
            show(as_json, result.to_json(), lines(result))
        if run:
            log_pack(run, result.pack)
            run.log_params({section: result.config.model_dump(mode="json")})
            run.log_metrics(result.metrics)


def train(
    source: Source,
    out: Out,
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
    from facewright.jobs.train_config import train_settings

    settings = train_settings(*overrides or ())
    from facewright.jobs.train import train_source

    job = partial(train_source, source, out, models, settings=settings, workers=workers)
    _run("train", "train", job, _lines, as_json)


def train_deid(
    source: Source,
    out: Out,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=VALUE", help="Settings under deid, ingest or compute, or storage.remote."
        ),
    ] = None,
    method: Annotated[
        Literal["iirc", "ciagan"] | None,
        typer.Option(help="By default iirc, which needs no labels."),
    ] = None,
    preset: Annotated[
        Literal["small", "paper"], typer.Option(help="small suits a CPU, and paper a GPU.")
    ] = "small",
    masks: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A PNG of silhouettes for each photo, to learn bodies."),
    ] = None,
    models: Models = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Train a generator of new faces, for `anonymize --generator`.

    Give it a thousand faces or more, of the kind that it will replace. After an interruption,
    the same command goes on from the last checkpoint.

    \b
    Examples:
      facewright train-deid ~/photos --out G
      facewright train-deid cleaned/kept --method ciagan --preset paper --out G deid.epochs=50
    """
    from facewright.jobs.train_config import deid_settings

    given = overrides or []
    named = [value.partition("=")[2] for value in given if value.startswith("deid.method=")]
    settings = deid_settings(f"deid={method or next(iter(named), 'iirc')}_{preset}", *given)
    if method not in (None, settings.deid.method):
        raise UserError(
            f"command line: --method is {method}, but the settings choose {settings.deid.method}. "
            "Leave out one of them."
        )
    from facewright.jobs.train_deid import train_deid as run

    job = partial(run, source, out, models, settings=settings, masks=masks, workers=workers)
    _run("train-deid", "deid", job, _generator_lines, as_json)

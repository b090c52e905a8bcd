"""The `clean` command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show
from facewright.errors import UserError
from facewright.export.config import Format

if TYPE_CHECKING:
    from facewright.jobs.cleaned import Cleaned
    from facewright.jobs.config import CleanSettings

_FOR_EMBEDDINGS = ("clean", "deduplicate", "attributes")
_FOR_PHOTOS = (*_FOR_EMBEDDINGS, "ingest")
_ONLY_IN_WORKSPACES = ("attributes.models", "attributes.probe")


def _settings(overrides: list[str], sections: tuple[str, ...]) -> "CleanSettings":
    from facewright.jobs.config import CleanSettings

    if not overrides:
        return CleanSettings()  # without loading Hydra
    from facewright.workspace.one_shot_settings import command_settings

    settings = command_settings(overrides, sections)
    for key in (override.lstrip("+").partition("=")[0] for override in overrides):
        if key.startswith(_ONLY_IN_WORKSPACES):
            raise UserError(f"command line: {key} has no effect outside a workspace. Leave it out.")
    return CleanSettings(**{section: getattr(settings, section) for section in sections})


def _track(result: "Cleaned") -> None:
    from facewright.lineage.one_shot import log_pack, one_shot_run
    from facewright.workspace.findings import prefixed

    with one_shot_run("clean") as run:
        run.log_params(result.settings)
        if result.pack:
            log_pack(run, result.pack)
        found = result.findings
        run.log_metrics(found["deduplicate"].metrics | prefixed("calibration", result.thresholds))
        if digest := found["deduplicate"].details["choices"]["sha256"]:
            run.log_params({"pins": {"choices": f"sha256-{digest}"}})
        if "describe" in found:
            run.log_metrics(found["describe"].metrics)


def clean(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder for the results.")
    ],
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="SOURCE", help="A folder, archive, table, RecordIO file or s3:// prefix."
        ),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KEY=VALUE", help="Settings under clean, deduplicate, attributes or ingest."
        ),
    ] = None,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="E.npy", help="In place of SOURCE: a vector in each row.")
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Their labels: one on each line, a sheet, or a .npy."),
    ] = None,
    overrides: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Your choices, as saved from an earlier run's gallery."),
    ] = None,
    attributes: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A sheet of attributes, for retention by group."),
    ] = None,
    test_set: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Drop the people of a .bin, an IJB folder or a labelled source. Repeatable.",
        ),
    ] = None,
    models: Models = None,
    layout: Annotated[
        Format | None,
        typer.Option("--format", help="Keep aligned crops in this format, not the photos."),
    ] = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Clean the labels of photos or embeddings.

    Drops strangers and copies, merges labels of one person, and moves misfiled photos. Writes
    decisions.parquet and .csv, report.html, a gallery to review them in, and copies of the kept
    photos in kept/IDENTITY/.

    \b
    Examples:
      facewright clean ~/photos --out cleaned
      facewright clean ~/photos --out reviewed --overrides choices.csv
      facewright clean ~/photos --out cleaned --test-set lfw --test-set agedb_30.bin
      facewright clean faces.zip --out cleaned --format recordio clean.merge=false
      facewright clean --embeddings E.npy --labels L.txt --out cleaned
    """
    assignments = assignments or []
    if embeddings and source and "=" in source:
        assignments, source = [source, *assignments], None
    if bool(source) == bool(embeddings) or bool(embeddings) != bool(labels):
        raise typer.BadParameter("give either SOURCE, or both --embeddings and --labels.")
    if embeddings and (models or layout or test_set):
        raise typer.BadParameter("--models, --format and --test-set need photos. Leave them out.")
    from facewright.jobs.clean import clean_source, clean_vectors

    settings = _settings(assignments, _FOR_EMBEDDINGS if embeddings else _FOR_PHOTOS)
    sheets = [*settings.attributes.sheets, *map(str, attributes or [])]
    with_sheets = settings.attributes.model_copy(update={"sheets": sheets})
    settings = settings.model_copy(update={"attributes": with_sheets})
    if embeddings and labels:
        result = clean_vectors(embeddings, labels, out, overrides=overrides, settings=settings)
    else:
        result = clean_source(
            str(source),
            out,
            models,
            layout=layout,
            overrides=overrides,
            test_sets=test_set or (),
            settings=settings,
            workers=workers,
        )
    titles = {"decisions": "Decisions", "report": "Report", "review": "Gallery"}
    titles["kept"] = "Crops" if layout else "Photos"
    lines = result.summary() + ([("Models", result.pack.name)] if result.pack else [])
    lines += [(titles[key], short(path)) for key, path in result.outputs.items()]
    show(as_json, result.to_json(), lines)
    if os.environ.get("MLFLOW_TRACKING_URI"):
        _track(result)

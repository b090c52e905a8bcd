"""The `evaluate fruits` command."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewright.cli.evaluate import Out, TrainedOn, overlap_line, training_data
from facewright.cli.one_shot import Workers
from facewright.cli.output import AsJson, Models, short, show
from facewright.destination import new_folder, refuse_inside, refuse_unfit

if TYPE_CHECKING:
    from facewright.jobs.fruits import Fruits, FruitsSettings

_READING = ("sheets", "columns", "age", "race", "gender", "scenario", "mask")
_APPLY = ("evaluate", "ingest.choose", "ingest.aligned", *(f"attributes.{x}" for x in _READING))


def _settings(overrides: list[str], sheets: list[Path], masks: bool) -> "FruitsSettings":
    from facewright.jobs.fruits import FruitsSettings

    given = FruitsSettings().model_dump()
    if overrides:  # or Hydra need not load
        from facewright.workspace.one_shot_settings import command_settings

        settings = command_settings(["ingest.choose=central", *overrides], _APPLY)
        given = settings.model_dump(include=set(given))
    given["attributes"]["sheets"] += map(str, sheets)
    given["evaluate"]["synthetic_masks"] |= masks
    return FruitsSettings(**given)


def _lines(found: "Fruits") -> list[tuple[str, str]]:
    from facewright.reports.fruits import fruits_lines

    lines = fruits_lines(found.result)
    if latency := found.latency:
        earned = f"FRUITS-{latency.track}" if latency.track else "too slow for any FRUITS track"
        text = (
            "{median_ms:.1f} ms an image (p95 {p95_ms:.1f}), {pair_median_ms:.1f} ms a pair "
            "(p95 {pair_p95_ms:.1f}), on one core of {cpu}"
        )
        lines += [("Latency", text.format(**vars(latency))), ("Track", earned)]
    return lines + [("Models", name) for key, name in found.result.about.items() if key == "models"]


def fruits(
    source: Annotated[
        str | None,
        typer.Argument(metavar="SOURCE", help="Labelled photos: a folder, archive, table or more."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="KEY=VALUE", help="Settings under evaluate, attributes or ingest."),
    ] = None,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="E.npy", help="Vectors to score; zeros mean no face.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The person in each row of --embeddings.")
    ] = None,
    attributes: Annotated[
        list[Path] | None,
        typer.Option(metavar="SHEET", help="Age, race, gender, scenario or mask. Repeatable."),
    ] = None,
    synthetic_masks: Annotated[
        bool, typer.Option("--synthetic-masks", help="Add a subset with drawn masks.")
    ] = False,
    trained_on: TrainedOn = None,
    out: Out = None,
    models: Models = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Error rates over all pairs, by subset and group, and the time budget that a pack fits.

    \b
    Examples:
      facewright evaluate fruits ~/photos --attributes people.csv --out result
      facewright evaluate fruits --embeddings E.npy --labels L.txt
    """
    if embeddings and source and "=" in source:
        overrides, source = [source, *(overrides or [])], None
    if (source is None) == (embeddings is None) or (embeddings is None) != (labels is None):
        raise typer.BadParameter("give SOURCE, or else --embeddings with --labels.")
    settings = _settings(overrides or [], attributes or [], synthetic_masks)
    if embeddings and (models or trained_on or settings.evaluate.synthetic_masks):
        raise typer.BadParameter(
            "--models, --trained-on and --synthetic-masks need photos. Leave them out."
        )
    from facewright.jobs.fruits import fruits_of_source, fruits_of_vectors

    with ExitStack() as stack:
        if out:
            refuse_inside(out, [Path(source)] if source else [])
            refuse_unfit(out)
            folder, _ = stack.enter_context(new_folder(out))
        if embeddings and labels:
            found = fruits_of_vectors(embeddings, labels, settings)
        else:
            from facewright.models.packs import find_pack

            pack, training = find_pack(models), training_data(trained_on)
            found = fruits_of_source(str(source), pack, settings, workers, training)
        if out:
            found.save(folder)
    lines = [*_lines(found), overlap_line(found.result, trained_on)]
    show(as_json, found.to_json(), lines + ([("Written", short(out))] if out else []))
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from facewright.lineage.one_shot import log_result

        log_result(found.timed())

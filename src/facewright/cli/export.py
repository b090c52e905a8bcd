"""The `export` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from facewright.cli.output import AsJson, short, show
from facewright.cli.workspace import Folder
from facewright.errors import UserError
from facewright.export.config import Format, Part
from facewright.workspace.layout import Workspace


def export(
    what: Annotated[
        Literal["dataset", "release"],
        typer.Argument(
            metavar="dataset|release", help="The cleaned faces, or the de-identified ones."
        ),
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    settings: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Settings that the last run was given."),
    ] = None,
    layout: Annotated[Format, typer.Option("--format", help="How to store the crops.")] = "folder",
    role: Annotated[
        Part | None,
        typer.Option(
            help="Whose faces; by default train. all adds held-out and unverified people."
        ),
    ] = None,
    folder: Folder = Path(),
    as_json: AsJson = False,
) -> None:
    """Export the cleaned dataset or the release, with a datasheet.

    \b
    Examples:
      facewright export dataset train_set --format recordio -C ws
      facewright export release shared --format webdataset -C ws
    """
    workspace, out = Workspace.open(folder), out.absolute()
    if what == "release" and role not in (None, "all"):
        raise UserError(f"--role {role}: a release has no roles. Leave the option out.")
    from facewright.export.write import DATASHEET
    from facewright.workspace.exports import export_dataset, export_release

    if what == "dataset":
        role = role or "train"
        done = export_dataset(workspace, out, layout, role, settings or [])
    else:
        role, done = "all", export_release(workspace, out, layout, settings or [])
    lines = [("Exported", f"{done.faces:,} faces of {done.people:,} people ({what}, {role})")]
    if done.left_out:
        others = ", ".join(f"{count:,} {group}" for group, count in done.left_out.items())
        lines.append(("Left out", f"{others} faces"))
    elif what == "dataset" and role == "all":
        lines.append(("Mind", "held-out and unverified people are included: see faces.csv"))
    lines += [("To", f"{short(out)} ({layout})"), ("Datasheet", short(out / DATASHEET))]
    result = {"set": what, "role": role, "format": layout, "out": str(out), **asdict(done)}
    show(as_json, result | {"datasheet": str(out / DATASHEET)}, lines)

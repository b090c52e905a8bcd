"""The reviewer's commands: `compare` and `promote`."""

from pathlib import Path
from typing import Annotated

import typer

from facewright.cli.output import AsJson, short, show, workspace_at
from facewright.cli.workspace import Folder
from facewright.destination import new_folder, refuse_unfit
from facewright.files import write_text
from facewright.workspace.layout import Workspace

_PAGE = "comparison.html"


def compare(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL]...",
            help="MLflow runs by id or name, versions, aliases, models:/ addresses, `pack`, ONNX "
            "files, or folders from `evaluate --out`. The first is the reference.",
        ),
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("-C", metavar="DIR", help="The workspace, if any.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for the page.")
    ] = None,
    rescore: Annotated[
        bool, typer.Option(help="Score models on the present test data where theirs differ.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Say whether a model is better, for whom, and whether it fits the time budget.

    With no model named, this sets the candidate against the champion.

    \b
    Examples:
      facewright compare -C ws
      facewright compare -C ws pack v2 v3
      facewright compare old-result new-result --out review
    """
    from facewright.flows.compare import gather
    from facewright.models.cache import cache_root
    from facewright.reports.comparison import comparison_json
    from facewright.reports.comparison_page import render_comparison
    from facewright.reports.comparison_text import answer_lines, decision_lines, difference_lines
    from facewright.workspace.signoffs import Promotion, load_signoffs

    workspace = Workspace.open(folder) if folder else workspace_at(Path())
    if out:
        refuse_unfit(out)
    history = load_signoffs(workspace, Promotion) if workspace else []
    entrants = gather(workspace, names or [], rescore)
    judged = [entry for entry in history if entrants[-1].is_model(entry.model.sha256)]
    decision = judged[-1] if judged else None
    page = render_comparison(entrants, decision)
    if out:
        with new_folder(out) as (partial, _):
            write_text(partial / _PAGE, page)
    else:
        out = workspace.state if workspace else cache_root()
        write_text(out / _PAGE, page)
    lines = [
        *(("" if at else "Models", f"{x.name}: {x.origin}") for at, x in enumerate(entrants)),
        *answer_lines(entrants),
        *difference_lines("Settings", {x.name: x.settings for x in entrants}),
        *difference_lines("Data", {x.name: x.data for x in entrants}),
        *(decision_lines(decision)[:1] if decision else []),
        ("Page", short(out.absolute() / _PAGE)),
    ]
    about = {"promotion": decision and decision.model_dump(mode="json")}
    show(as_json, comparison_json(entrants) | about | {"page": str(out.absolute() / _PAGE)}, lines)


def promote(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why the champion changes.")],
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="A version or an alias. By default, candidate."),
    ] = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the champion before the present one.")
    ] = False,
    folder: Folder = Path(),
    as_json: AsJson = False,
) -> None:
    """Make a model the champion by hand, whatever the gate said, or roll back.

    \b
    Examples:
      facewright promote -C ws --reason "As good, and trained on the corrected labels"
      facewright promote -C ws --rollback --reason "Fails on the lobby camera"
    """
    if model and rollback:
        raise typer.BadParameter("give MODEL or --rollback, not both.")
    workspace = Workspace.open(folder)
    from facewright.flows.compare import registered_name
    from facewright.lineage.champion import Standings
    from facewright.reports.comparison_text import decision_lines
    from facewright.workspace.mlflow_store import open_existing
    from facewright.workspace.signoffs import signoffs_file

    client = open_existing(workspace, "promote")
    standings = Standings(client, workspace, registered_name(workspace))
    entry = standings.by_hand(None if rollback else model or "candidate", reason)
    lines = [
        *decision_lines(entry),
        ("Before", entry.champion.address if entry.champion else "no champion"),
        ("Written", f"{short(signoffs_file(workspace))} (commit it to git)"),
    ]
    result = {"champion": entry.model.address, "promotion": entry.model_dump(mode="json")}
    show(as_json, result, lines)

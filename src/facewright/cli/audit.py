"""The auditor's commands: `lineage`, `verify` and `prune`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from facewright.cli.output import AsJson, short, show
from facewright.cli.workspace import Folder
from facewright.destination import new_folder, refuse_unfit
from facewright.files import write_text
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked

_PAGE = "lineage.html"
NAMES_HELP = (
    "A model (v3, champion, candidate, an ONNX file), a run, a version, a hash, a git revision, "
    "an export's folder, or latest, model, dataset or release."
)


def lineage(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=NAMES_HELP)] = None,
    photo: Annotated[
        str | None, typer.Option(metavar="PATH", help="A photo's file, or its path in the source.")
    ] = None,
    person: Annotated[str | None, typer.Option(metavar="LABEL", help="A person's label.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for a page with the graph.")
    ] = None,
    folder: Folder = Path(),
    as_json: AsJson = False,
) -> None:
    """Trace a model, release or run back, or a photo or person forward.

    With nothing named, this lists the runs.

    \b
    Examples:
      facewright lineage -C ws champion --out audit
      facewright lineage -C ws --person "Ada Lovelace"
      facewright lineage -C ws --photo ~/photos/ada/3.jpg --json
    """
    asked = sum(each is not None for each in (name, photo, person))
    if asked > 1 or (out and not asked):
        raise typer.BadParameter("give one of NAME, --photo and --person.")
    workspace = Workspace.open(folder)
    if out:
        refuse_unfit(out)
    from facewright.lineage.backward import describe_run, trace_back
    from facewright.lineage.history import History
    from facewright.lineage.targets import find_target
    from facewright.reports import lineage_tables as tables
    from facewright.reports.lineage import Journey, Origin

    history = History.read(workspace)
    answer: Origin | Journey
    if name is not None:
        answer = trace_back(history, find_target(history, name))
        text = tables.origin_tables(answer)
    elif asked:
        from facewright.lineage.forward import trace_person, trace_photo

        answer = (
            trace_photo(history, photo or "") if person is None else trace_person(history, person)
        )
        text = tables.journey_tables(answer)
    else:
        runs = [describe_run(history, run) for run in history.runs]
        listed = tables.as_text([tables.runs_table(runs)])
        print(json.dumps({"runs": list(map(vars, runs))}) if as_json else next(listed).rstrip())
        return
    if out:
        from facewright.reports.lineage_page import render_lineage

        with new_folder(out) as (partial, _):
            write_text(partial / _PAGE, render_lineage(answer))
            if isinstance(answer, Journey):  # it names people, and may be in a git repository
                write_text(partial / ".gitignore", "*\n")
    page = out and out.absolute() / _PAGE
    if as_json:
        print(json.dumps(vars(answer) | {"page": page and str(page)}, default=vars))
    else:
        heading = f"Lineage of {tables.printable(answer.title)}\n"
        ending = [f"Page: {short(page)}"] if page else []
        print("\n".join([heading, *tables.as_text(text), *ending]).rstrip())


def verify(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help=NAMES_HELP)] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Read from the remote only what is not here.")
    ] = False,
    folder: Folder = Path(),
    as_json: AsJson = False,
) -> None:
    """Rehash all that models and releases depend on, and name what is altered or missing.

    With nothing named: the present version, every registered model and every release.

    \b
    Examples:
      facewright verify -C ws
      facewright verify -C ws champion release
    """
    workspace = Workspace.open(folder)
    from facewright.lineage.history import History
    from facewright.lineage.targets import find_target
    from facewright.lineage.verify import verify as rehash

    with locked(workspace):
        history = History.read(workspace)
        result = rehash(history, [find_target(history, name) for name in names or []], local)
    lines = [("Checked", ", ".join(result.verified)), ("Rehashed", f"{result.copies:,} files")]
    if result.not_pushed:
        lines.append(("Not pushed", f"{result.not_pushed:,} files are only here: facewright push"))
    for x in result.problems:
        place = x.place.removeprefix(f"{workspace.root}/")
        where = "in the workspace" if place == x.file else f"at {place}"
        lines.append((x.problem.capitalize(), f"{x.file}, {where}; for {', '.join(x.needed_by)}"))
    lines.append(("Result", "failed" if result.problems else "passed"))
    show(as_json, {"passed": not result.problems, **asdict(result)}, lines)
    if result.problems:
        first = result.problems[0]
        advice = (
            "If a whole copy is left, `facewright pull NAME` puts it back: see docs/lineage.md."
        )
        print(f"Error: {first.file} is {first.problem}. {advice}", file=sys.stderr)
        raise typer.Exit(1)


def prune(
    yes: Annotated[bool, typer.Option("--yes", help="Delete. Without it, only say what.")] = False,
    folder: Folder = Path(),
    as_json: AsJson = False,
) -> None:
    """Free the versions that no registered model, release, branch or tag depends on.

    \b
    Example:
      facewright prune -C ws && facewright prune -C ws --yes
    """
    workspace = Workspace.open(folder)
    from facewright.lineage import prune as pruning
    from facewright.lineage.history import History
    from facewright.workspace.commits import git

    with locked(workspace):
        git(workspace.root, "fetch", "--all", "--tags", "--quiet")  # others' models count too
        history = History.read(workspace)
        plan = pruning.plan_pruning(history)
        if yes:
            pruning.prune(history, plan)
    amount = f"{len(plan.local):,} files ({plan.bytes / 1e6:,.1f} MB) in DVC's cache"
    if plan.shared_cache:
        amount = "nothing in DVC's cache, which is outside the workspace and may serve others,"
    lines = [
        *(("Kept", f"{name}: {', '.join(why)}") for name, why in plan.kept.items()),
        ("Pruned" if yes else "To prune", ", ".join(plan.freed) or "no version"),
        ("Freed" if yes else "To free", f"{amount} and {len(plan.remote):,} on the remote"),
    ]
    if not yes and (plan.freed or plan.local or plan.remote):
        lines.append(("Next", "nothing was deleted. To delete, add --yes"))
    elif plan.freed:
        lines.append(("Next", "commit history/, so that clones know"))
    counts = {"local": len(plan.local), "remote": len(plan.remote), "deleted": yes}
    show(as_json, asdict(plan) | counts, lines)

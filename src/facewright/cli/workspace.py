"""Commands that work on a workspace."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facewright.cli.output import PACK_HELP, AsJson, short, show
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from facewright.cli.results import Lines

WITHHELD_EXIT_CODE = 3

Folder = Annotated[Path, typer.Option("-C", metavar="DIR", help="The workspace.")]
Settings = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Settings to keep.")
]


def _run(
    workspace: Workspace, targets: list[str], overrides: list[str]
) -> "tuple[dict[str, Any], Lines]":
    from facewright.cli.results import command_in, results, standing
    from facewright.flows.run import run_workspace

    outcome = run_workspace(workspace, targets, overrides)
    result, lines = results(workspace, outcome.stages)
    registry, registry_lines = standing(workspace, outcome.standing)
    result |= {"mlflow_run": outcome.mlflow_run, **registry}
    lines += [*registry_lines, ("Browse runs", command_in(workspace, "ui"))]
    print(file=sys.stderr)
    return {"stages": outcome.stages, **result}, lines


def _finish(as_json: bool, result: dict[str, Any], lines: "Lines") -> None:
    show(as_json, result, lines)
    if result["summary"].get("released") is False:
        verdict = result["summary"]["audit"]["verdict"]
        print(f"No faces were released: the privacy audit's verdict is {verdict}.", file=sys.stderr)
        raise typer.Exit(WITHHELD_EXIT_CODE)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path("facewright-demo"),
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole pipeline on the ORL faces, with planted label noise.

    \b
    Example:
      facewright demo
    """
    from facewright.demo.workspace import score_cleaning, set_up_demo

    overrides = settings or []
    if "=" in folder.name and not folder.exists():
        folder, overrides = Path("facewright-demo"), [str(folder), *overrides]
    workspace, truth = set_up_demo(folder, overrides)
    result, lines = _run(workspace, [], overrides)
    score = score_cleaning(workspace, truth)
    found = [("" if index else "Planted noise", line) for index, line in enumerate(score.lines())]
    at = [title for title, _ in lines].index("Dropped") + 1
    _finish(as_json, result | {"planted_noise": score.to_json()}, lines[:at] + found + lines[at:])


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    source: Annotated[
        list[str],
        typer.Option(
            help="A folder, zip, tar, list, .rec or s3:// prefix. "
            "Repeat it for further sources, as PATH or NAME=PATH."
        ),
    ],
    settings: Settings = None,
    licence: Annotated[list[str] | None, typer.Option(help="Each source's licence.")] = None,
    consent: Annotated[list[str] | None, typer.Option(help="Each source's consent basis.")] = None,
    models: Annotated[str | None, typer.Option(metavar="PACK", help=PACK_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Make a workspace for a collection of photos.

    \b
    Examples:
      facewright init ws --source ~/photos rounds=2
      facewright init ws --source staff.zip --consent written \\
        --source casia=train.rec --consent none
    """
    from facewright.cli.results import command_in
    from facewright.sources.config import declare_sources
    from facewright.workspace.create import create_workspace
    from facewright.workspace.key import key_origin

    sources = declare_sources(source, licence or [], consent or [])
    workspace, made = create_workspace(folder, sources, models, settings or [])
    result = {
        "workspace": str(workspace.root),
        "source": made.source.path,
        "sources": {name: further.path for name, further in made.sources.items()},
        "models": made.models.pack,
    }
    lines = [
        ("Workspace", short(workspace.root)),
        ("Models", made.models.pack),
        ("Settings", short(workspace.config)),
        ("Release key", f"{key_origin(workspace)} (back it up: it is in neither git nor DVC)"),
        ("Next", command_in(workspace, "run")),
    ]
    show(as_json, result, lines)


def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[STAGE]... [KEY=VALUE]...",
            help="Stages to stop after, and settings for this run only.",
        ),
    ] = None,
    folder: Folder = Path(),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what would run, and why.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run the stages that are out of date.

    \b
    Examples:
      facewright run -C ws
      facewright run -C ws evaluate train.steps=500
    """
    workspace = Workspace.open(folder)
    targets = [argument for argument in arguments or [] if "=" not in argument]
    overrides = [argument for argument in arguments or [] if "=" in argument]
    if dry_run:
        from facewright.cli.results import planned
        from facewright.workspace.status import preview

        show(as_json, *planned(preview(workspace, targets, overrides)))
    else:
        _finish(as_json, *_run(workspace, targets, overrides))


def status(folder: Folder = Path(), as_json: AsJson = False) -> None:
    """Show which stages are up to date, and their results.

    \b
    Example:
      facewright status -C ws
    """
    from facewright.cli.results import planned, results
    from facewright.workspace.signoffs import Promotion, load_signoffs
    from facewright.workspace.status import survey

    workspace = Workspace.open(folder)
    stages, running = survey(workspace)
    plan, plan_lines = planned(stages)
    result, lines = results(workspace, (stage.name for stage in stages if not stage.may_run))
    busy = [("Running", "a run is in progress")] if running else []
    moves = [x for x in load_signoffs(workspace, Promotion) if x.action != "refused"]
    result["champion"] = moves[-1].model.address if moves else None
    lines += [("Champion", f"{x.model.address}, {x.action} on {x.at:%Y-%m-%d}") for x in moves[-1:]]
    show(as_json, {"running": running} | plan | result, [*busy, *plan_lines, ("", ""), *lines])


def ui(
    folder: Folder = Path(),
    mlflow_port: Annotated[int, typer.Option(min=0, max=65535, help="Or any, if taken.")] = 5000,
    prefect_port: Annotated[int, typer.Option(min=0, max=65535, help="Or any, if taken.")] = 4200,
    browser: Annotated[bool, typer.Option(help="Open both pages in a browser.")] = True,
    as_json: AsJson = False,
) -> None:
    """Serve MLflow and Prefect for a workspace, on this machine only, until Ctrl-C.

    \b
    Example:
      facewright ui -C ws
    """
    import webbrowser
    from contextlib import suppress

    from facewright.flows.ui import serve_pages

    with serve_pages(Workspace.open(folder), mlflow_port, prefect_port) as pages:
        lines = [("MLflow", pages["mlflow"]), ("Prefect", pages["prefect"]), ("Stop", "Ctrl-C")]
        show(as_json, pages, lines)
        for url in pages.values() if browser and not as_json else ():
            webbrowser.open(url)
        with suppress(KeyboardInterrupt):
            signal.pause()

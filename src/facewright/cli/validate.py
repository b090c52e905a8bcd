"""Commands that check labels, and that accept a version of the data."""

import os
import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from facewright.cli.output import AsJson, short, show
from facewright.cli.workspace import Folder
from facewright.workspace.layout import Workspace


def validate(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A sheet of attribute labels.")],
    overrides: Annotated[
        list[str] | None,
        typer.Argument(metavar="[KEY=VALUE]...", help="Settings under attributes or quality."),
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings, such as a workspace's conf/config.yaml."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check a sheet of labels, and exit with 1 if it breaks a blocking rule.

    \b
    Examples:
      facewright validate labels.csv
      facewright validate labels.xlsx 'quality.columns.camera.values=[front,side]'
    """
    from facewright.attributes.labels import read_labels
    from facewright.workspace.one_shot_settings import one_shot_settings

    settings = one_shot_settings(config, overrides or [])
    labels = read_labels(table, settings.attributes)

    # Only now, as Great Expectations takes seconds to load.
    from facewright.quality.sheet import validate_sheet

    outcome = validate_sheet(labels, settings.quality)
    failed, passed = outcome.having("failed"), outcome.having("passed")
    problems = [*failed, *outcome.having("warning")]
    skipped = defaultdict(list)
    for check in outcome.having("not checked"):
        skipped[check.detail].append(check.statistic)
    columns = labels.attributes
    named = ", ".join(columns) or "no attribute"
    lines = [
        ("Read", f"{len(labels.table):,} rows by {labels.keyed_by}: {named}"),
        *((check.result.capitalize(), check.with_values()) for check in problems),
        ("Passed", ", ".join(check.statistic for check in passed) or "nothing"),
        *(("Not checked", f"{', '.join(names)}: {why}") for why, names in skipped.items()),
    ]
    result = {
        "passed": not failed,
        "rows": len(labels.table),
        "keyed_by": labels.keyed_by,
        "columns": columns,
        "checks": [check.to_json() | {"values": check.values} for check in outcome.checks],
    }
    show(as_json, result, lines)
    if os.environ.get("MLFLOW_TRACKING_URI"):
        from facewright.lineage.one_shot import one_shot_run
        from facewright.quality.data_docs import artifacts

        with one_shot_run("validate") as run:
            run.log_params({"quality": settings.quality.model_dump(exclude={"clean"})})
            run.log_metrics(outcome.metrics())
            for name, content in artifacts(outcome).items():
                run.log_file(name, content)
    if failed:
        broken = "; ".join(check.with_values() for check in failed) if as_json else "see above"
        print(
            f"Error: {table} failed validation: {broken}. Correct the sheet, map a spelling with "
            "attributes.NAME.aliases, or change the rule under quality.",
            file=sys.stderr,
        )
        raise typer.Exit(1)


def accept(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why this version is accepted.")],
    waive: Annotated[
        bool, typer.Option("--waive", help="Instead, let this data past the gate that stopped it.")
    ] = False,
    inconclusive: Annotated[
        bool,
        typer.Option("--inconclusive", help="Instead, release what the last audit left in doubt."),
    ] = False,
    always: Annotated[
        bool, typer.Option("--always", help="With --inconclusive: what later audits do, too.")
    ] = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="With --inconclusive: take every opt-in back.")
    ] = False,
    folder: Folder = Path(),
    as_json: AsJson = False,
) -> None:
    """Accept the present data as the baseline for drift, waive a gate, or opt in to a release.

    \b
    Examples:
      facewright accept -C ws --reason "Added the March photos"
      facewright accept -C ws --waive --reason "The scans are known to be poor"
      facewright accept -C ws --inconclusive --reason "Shared under contract only"
    """
    if (waive and inconclusive) or always + withdraw > inconclusive:
        raise typer.BadParameter(
            "give --waive, or --inconclusive with at most one of --always and --withdraw."
        )
    from facewright.cli.results import command_in
    from facewright.workspace.accept import accept_data, opt_in, waive_gate
    from facewright.workspace.signoffs import signoffs_file

    workspace = Workspace.open(folder)
    record = short(signoffs_file(workspace))
    if inconclusive:
        entry = opt_in(workspace, reason, "never" if withdraw else "always" if always else "last")
        what = "the last audit's candidate" if entry.data else "every inconclusive candidate"
        lines = [
            (entry.action.capitalize(), what),
            ("Written", f"{record} (commit it to git)"),
            ("Next", command_in(workspace, "run")),
        ]
        show(as_json, {"opt_in": entry.model_dump(mode="json")}, lines)
        return
    if waive:
        waiver = waive_gate(workspace, reason)
        lines = [
            (
                "Waived",
                f"{', '.join(waiver.statistics)}, for this version of the {waiver.gate} data",
            ),
            ("Written", f"{record} (commit it to git)"),
            ("Next", command_in(workspace, "run")),
        ]
        show(as_json, {"waived": waiver.model_dump(mode="json")}, lines)
        return
    accepted = accept_data(workspace, reason)
    raw, clean = accepted["raw"], accepted.get("clean")
    cleaned = "{kept_faces:,.0f} faces, with {training_people:,.0f} people to train on"
    lines = [
        ("Raw", "{faces:,.0f} faces under {people:,.0f} labels".format(**raw.statistics.numbers)),
        (
            "Cleaned",
            cleaned.format(**clean.statistics.numbers)
            if clean
            else "not accepted, as cleaning is not up to date: run, then accept again",
        ),
        ("Written", f"{short(workspace.baseline)} and {record} (commit them to git)"),
    ]
    gates = {gate: entry.model_dump(mode="json") for gate, entry in accepted.items()}
    show(as_json, {"baseline": str(workspace.baseline), "accepted": gates}, lines)

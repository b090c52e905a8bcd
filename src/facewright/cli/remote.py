"""Commands that move a workspace's data to and from `storage.remote`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facewright.cli.audit import NAMES_HELP
from facewright.cli.output import AsJson, short, show
from facewright.cli.workspace import Folder
from facewright.destination import refuse_unfit
from facewright.workspace.layout import Workspace

if TYPE_CHECKING:
    from facewright.cli.results import Lines
    from facewright.workspace.remote import Moved, Remote


def _told(title: str, remote: "Remote", moved: "Moved") -> "tuple[dict[str, Any], Lines]":
    result = {"remote": remote.store.url, "files": moved.files, "bytes": moved.bytes}
    amount = f"{moved.files:,} files, {moved.bytes / 1e6:,.1f} MB"
    return result, [("Remote", remote.store.url), (title, amount if moved.files else "nothing new")]


def push(
    folder: Folder = Path(),
    commit: Annotated[
        str | None,
        typer.Option(metavar="MESSAGE", help="Also commit the settings and hashes, and git push."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Upload the data of every recorded version to storage.remote.

    \b
    Examples:
      facewright push -C ws
      facewright push -C ws --commit "Add the March photos"
    """
    from facewright.lineage.history import History
    from facewright.lineage.restore import held_here
    from facewright.workspace import commits
    from facewright.workspace import remote as remotes
    from facewright.workspace.lock import locked

    workspace = Workspace.open(folder)
    with locked(workspace):
        remote = remotes.Remote.of(workspace)
        origin = None if commit is None else commits.origin_of(workspace)
        if origin:
            remotes.require_recorded_choices(workspace)
        moved = remotes.push(workspace, remote, held_here(History.read(workspace)))
        result, lines = _told("Uploaded", remote, moved)
        if origin:
            result["commit"] = commits.commit(workspace, commit or "Record the workspace")
            commits.push_commits(workspace, origin.branch)
            lines.append(("Commit", f"{result['commit'][:12]}, pushed to {origin.branch}"))
        else:
            lines.append(("Note", "others find this version through git: see --commit"))
    show(as_json, result, lines)


def _restore(
    workspace: Workspace, name: str, out: Path | None, force: bool
) -> "tuple[dict[str, Any], Lines]":
    from facewright.lineage.history import History
    from facewright.lineage.restore import restore, restore_into
    from facewright.lineage.targets import find_target

    history = History.read(workspace)
    run = find_target(history, name).run
    files = restore_into(history, run, out) if out else restore(history, run, force)
    place = out.absolute() if out else workspace.root
    lines = [
        ("Version", f"{run.version.id}, of run {run.id[:12]} by {run.by} on {run.at:%Y-%m-%d}"),
        ("Restored", f"{files:,} files in {short(place)}"),
    ]
    if not out:
        lines.append(("Note", "the next run goes by the present settings, choices and source"))
    return {"version": run.version.id, "run": run.id, "files": files, "folder": str(place)}, lines


def pull(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help=NAMES_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new folder for that version.")
    ] = None,
    folder: Folder = Path(),
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that were changed by hand.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Download the data that dvc.lock records from storage.remote, or restore any version.

    \b
    Examples:
      git clone URL ws && facewright pull -C ws
      facewright pull -C ws champion --out champion
    """
    from facewright.workspace import remote as remotes
    from facewright.workspace.lock import locked

    workspace = Workspace.open(folder)
    if out:
        refuse_unfit(out)
    with locked(workspace):
        if name is not None or out:
            told = _restore(workspace, "latest" if name is None else name, out, force)
        else:
            remote = remotes.Remote.of(workspace)
            told = _told("Downloaded", remote, remotes.pull(workspace, remote, force))
    show(as_json, *told)

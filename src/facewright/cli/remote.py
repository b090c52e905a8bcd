"""Commands that move a workspace's data to and from `storage.remote`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from facewright.cli.output import AsJson, show
from facewright.cli.workspace import Folder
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
    """Upload the workspace's data to storage.remote.

    \b
    Examples:
      facewright push -C ws
      facewright push -C ws --commit "Add the March photos"
    """
    from facewright.workspace import commits
    from facewright.workspace import remote as remotes
    from facewright.workspace.lock import locked

    workspace = Workspace.open(folder)
    with locked(workspace):
        remote = remotes.Remote.of(workspace)
        origin = None if commit is None else commits.origin_of(workspace)
        result, lines = _told("Uploaded", remote, remotes.push(workspace, remote))
        if origin:
            result["commit"] = commits.commit(workspace, commit or "Record the workspace")
            commits.push_commits(workspace, origin.branch)
            lines.append(("Commit", f"{result['commit'][:12]}, pushed to {origin.branch}"))
        else:
            lines.append(("Note", "others find this version through git: see --commit"))
    show(as_json, result, lines)


def pull(
    folder: Folder = Path(),
    force: Annotated[
        bool, typer.Option("--force", help="Replace files that were changed by hand.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Download the data that dvc.lock records from storage.remote.

    \b
    Example:
      git clone URL ws && facewright pull -C ws
    """
    from facewright.workspace import remote as remotes
    from facewright.workspace.lock import locked

    workspace = Workspace.open(folder)
    with locked(workspace):
        remote = remotes.Remote.of(workspace)
        moved = remotes.pull(workspace, remote, force)
    show(as_json, *_told("Downloaded", remote, moved))

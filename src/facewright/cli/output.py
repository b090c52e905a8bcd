"""Options and output that commands share."""

import json
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from shutil import get_terminal_size
from typing import Annotated, Any

import typer

from facewright.workspace.layout import Workspace

AsJson = Annotated[
    bool, typer.Option("--json", help="Print one JSON object; progress goes to stderr.")
]
PACK_HELP = (
    "opencv, offline, an InsightFace folder, an ONNX recogniser or models:/NAME@ALIAS. "
    "By default opencv, if it can be downloaded."
)


def workspace_at(folder: Path) -> Workspace | None:
    """Give the workspace in a folder, for a command that also works without one."""
    workspace = Workspace(folder.resolve())
    return workspace if workspace.exists() else None


def _local_pack(name: str | None) -> str | None:
    from facewright.workspace.registered import local_pack

    return local_pack(name, workspace_at(Path()))


Models = Annotated[
    str | None, typer.Option("--models", metavar="PACK", help=PACK_HELP, callback=_local_pack)
]


def show(as_json: bool, result: Mapping[str, Any], lines: Iterable[tuple[str, str]]) -> None:
    """Print a result as JSON, or else its lines as two columns."""
    if as_json:
        print(json.dumps(result), flush=True)
        return
    lines = list(lines)
    margin = max(len(title) for title, _ in lines) + 2
    width = max(get_terminal_size((120, 0)).columns - margin, 30)
    for title, text in lines:
        wrapped = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        print(title.ljust(margin) + ("\n" + " " * margin).join(wrapped), flush=True)


def short(path: Path) -> str:
    """Write a path from the current folder, if it is inside it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)

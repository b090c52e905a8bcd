"""What a workspace's git repository remembers, on every branch."""

import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from pathlib import Path

from facewright.workspace.commits import git


@dataclass(frozen=True)
class Commit:
    id: str
    author: str
    at: datetime
    written: list[str]
    """The paths that it added or changed, from the workspace."""


def commits(root: Path, *selection: str) -> Iterator[Commit]:
    """List what `git log` selects, newest first."""
    shape = ["--format=%x01%H%x00%an%x00%aI", "--name-only", "--relative", "--no-show-signature"]
    text = git(root, "log", *shape, "--no-renames", "--diff-filter=AM", *selection)
    for entry in text.split("\x01")[1:]:
        head, *paths = filter(None, entry.split("\n"))
        commit, author, at = head.split("\0")
        yield Commit(commit, author, datetime.fromisoformat(at), paths)


def committed(root: Path, files: Sequence[tuple[str, str]]) -> list[bytes]:
    """Read each (revision, path). A file that is not there is empty."""
    if not files:
        return []
    asked = "".join(f"{revision}:./{path}\n" for revision, path in files)
    command = ["git", "cat-file", "--batch"]
    answers = BytesIO(subprocess.check_output(command, cwd=root, input=asked.encode()))
    contents = []
    for _ in files:
        size = answers.readline().split()[-1]
        contents.append(answers.read(int(size) + 1)[:-1] if size.isdigit() else b"")
    return contents

"""The workspace in git. The `git` program does the work, as it knows the user's credentials."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from facewright.errors import UserError
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import without_passwords

LEDGERS = ("signoffs.jsonl", "erasures.jsonl")
"""Files to which lines are only ever added."""
# Named one by one: whatever else lies in the folder may be a photo or a list of names.
VERSIONED = (
    *("conf/**/*.yaml", "params.yaml", "resolved.yaml", "baseline.json", "history/*.json"),
    *(*LEDGERS, "**/dvc.yaml", "**/dvc.lock", "inputs/salt.dvc"),
    *(".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore", "inputs/.gitignore"),
)
_PATHS = tuple(f":(glob){pattern}" for pattern in VERSIONED)
_LASTING = re.compile(
    r"authentication failed|could not read (username|password)|permission denied|not found"
    r"|does not (exist|appear)|couldn't find remote ref|remote rejected|host key|error: 40[134]",
    re.IGNORECASE,
)
_NETWORKED = ("fetch", "ls-remote", "push")
_NAMELESS = ("-c", "user.name=Facewright", "-c", "user.email=facewright@localhost")


class OvertakenError(ConnectionError):
    """The branch has moved on at the origin."""


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    """Run git. Raise an OSError where trying again may help, and else a UserError."""
    if not shutil.which("git"):
        raise UserError("git: not installed, and needed to share a workspace. Install it.")
    environment = {"GIT_TERMINAL_PROMPT": "0", **os.environ, "LC_ALL": "C"}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    if not (check and done.returncode):
        return done.stdout.rstrip("\n")
    said = without_passwords(done.stderr)
    if "[rejected]" in said:
        raise OvertakenError("git push: the origin has newer commits. Run `git pull --rebase`.")
    passing = arguments[0] in _NETWORKED and not _LASTING.search(said)
    raise (ConnectionError if passing else UserError)(f"git stopped in {folder}: {said}")


def uncommitted(workspace: Workspace) -> list[str]:
    """List the workspace's versioned files that differ from the last commit."""
    new = git(workspace.root, "ls-files", "-z", "-mo", "--exclude-standard", "--", *_PATHS)
    staged = git(
        workspace.root, "diff", "-z", "--cached", "--name-only", "--relative", "--", *_PATHS
    )
    return sorted({*new.split("\0"), *staged.split("\0")} - {""})


def commit(workspace: Workspace, message: str) -> str:
    """Commit the versioned files, if any have changed, and nothing else. Give the head's hash."""
    if unmerged := git(workspace.root, "diff", "--name-only", "--diff-filter=U"):
        raise UserError(
            f"{unmerged.splitlines()[0]}: in conflict after a merge. Resolve it, and `git add` it."
        )
    if names := uncommitted(workspace):
        files = [f":(literal){name}" for name in names]
        known = git(workspace.root, "config", "user.email", check=False)
        git(workspace.root, "update-index", "--add", "--remove", "--", *names)
        git(workspace.root, *(() if known else _NAMELESS), "commit", "-m", message, "--", *files)
    return git(workspace.root, "rev-parse", "HEAD")


@dataclass(frozen=True)
class Origin:
    """Where other machines find the workspace."""

    url: str
    branch: str
    folder: str
    """The workspace's place within the repository."""


def origin_of(workspace: Workspace) -> Origin:
    root = workspace.root
    if not (url := git(root, "config", "remote.origin.url", check=False)):
        raise UserError(
            f"{root}: git has no origin to share it through. Run `git remote add origin URL`."
        )
    if not (branch := git(root, "branch", "--show-current")):
        raise UserError(f"{root}: git is on no branch. Run `git switch BRANCH`.")
    if ":" not in url:
        url = str(Path(git(root, "rev-parse", "--show-toplevel"), url).resolve())
    return Origin(url, branch, git(root, "rev-parse", "--show-prefix"))


def holds_credentials(url: str) -> bool:
    parts = urlsplit(url)
    return bool(parts.password or (parts.username and parts.scheme.startswith("http")))


def push_commits(workspace: Workspace, branch: str) -> None:
    git(workspace.root, "push", "--quiet", "--set-upstream", "origin", f"refs/heads/{branch}")

"""A worker's own copy of a workspace, which git and the remote can always make again."""

import glob
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from facewright.config import Config
from facewright.errors import UserError
from facewright.files import write_text
from facewright.models.cache import cache_root
from facewright.workspace.commits import LEDGERS, git, holds_credentials, origin_of, uncommitted
from facewright.workspace.layout import Workspace
from facewright.workspace.lock import locked
from facewright.workspace.objects import object_name
from facewright.workspace.remote import Remote, salt_digest, workspace_id

_LAST_START = "refs/facewright/last-start"
_NEVER_LINKED = ("/.facewright/", "/.venv/")


class Address(Config):
    """How a worker finds a workspace."""

    version: Literal[1] = 1
    id: str = Field(pattern=r"^[0-9a-f]{16}$")
    url: str = Field(pattern=r"^[^-]")
    branch: str
    folder: str = Field(pattern=r"^(\.?[^./][^/]*/)*$")
    """The workspace's place within the repository."""
    home: str
    """The folder from which the schedule was made."""

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        """Find the address, and check that a worker would find these settings and the salt."""
        origin, root = origin_of(workspace), workspace.root
        if holds_credentials(origin.url):
            raise UserError(
                f"{root}: the URL of git's origin holds a credential, which Prefect would show. "
                "Take it out, and give git a credential helper or an SSH key."
            )
        stored = Remote.of(workspace).store.read(object_name(salt_digest(workspace)))
        if stored is None or not git(root, "ls-remote", "origin", f"refs/heads/{origin.branch}"):
            raise UserError(f"{root}: not shared yet. Run: facewright push --commit MESSAGE")
        git(root, "fetch", "--quiet", "origin", f"refs/heads/{origin.branch}")
        differing = git(root, "diff", "--name-only", "FETCH_HEAD", "--", "conf", "inputs/salt.dvc")
        if differing or any(file.startswith("conf/") for file in uncommitted(workspace)):
            raise UserError(
                f"{workspace.config.parent}: differs from the origin's, which is what a worker "
                "runs. Run `facewright push --commit MESSAGE`, or `git pull`."
            )
        return cls(id=workspace_id(workspace), home=str(root), **vars(origin))


def clones_folder() -> Path:
    return cache_root() / "workspaces"


def _merge_ledger(file: Path) -> None:
    """Take the origin's lines, and after them those that runs here have added."""
    theirs, former = (
        git(file.parent, "show", f"{commit}:./{file.name}", check=False).split("\n")
        for commit in ("HEAD", _LAST_START)
    )
    ours = file.read_text("utf-8").split("\n") if file.exists() else []
    known = {*theirs, *former}
    if lines := [line for line in [*theirs, *(x for x in ours if x not in known)] if line]:
        write_text(file, "".join(f"{line}\n" for line in lines))
    else:
        file.unlink(missing_ok=True)


def _reset(top: Path, workspace: Workspace, address: Address) -> None:
    """Make the versioned files those of the origin, but keep every record of what was done."""
    for stale in [*top.glob(".git/*.lock"), *top.glob(".git/refs/**/*.lock")]:
        stale.unlink()  # a killed run's: holding the workspace proves it
    git(top, "init", "--quiet")
    git(top, "config", "remote.origin.url", address.url)
    git(top, "symbolic-ref", "HEAD", f"refs/heads/{address.branch}")
    git(top, "fetch", "--quiet", "origin", f"refs/heads/{address.branch}")
    git(top, "reset", "--quiet", "FETCH_HEAD")
    spared = [f":(exclude,literal){address.folder}{name}" for name in LEDGERS]
    git(top, "checkout", "--quiet", "--", ".", *spared)
    for name in LEDGERS:
        _merge_ledger(workspace.root / name)
    git(top, "update-ref", _LAST_START, "HEAD")
    for name in uncommitted(workspace):
        if name not in LEDGERS and not name.startswith("history/"):
            (workspace.root / name).unlink()


def _link_private_files(workspace: Workspace, home: Workspace) -> None:
    """Reach the sources and the key that lie in the original, where git does not carry them."""
    # Those are hidden from both tools. What a user hides from one may be a place that stages write.
    by_git, by_dvc = (
        set(git(workspace.root, "show", f"HEAD:./{name}", check=False).splitlines())
        for name in (".gitignore", ".dvcignore")
    )
    patterns = sorted(x for x in by_git & by_dvc if x.startswith("/") and x not in _NEVER_LINKED)
    for pattern in [*patterns, "/.facewright/release.key"]:
        pattern = re.sub(r"\\(.)", lambda escaped: glob.escape(escaped[1]), pattern)
        for name in glob.glob(pattern.strip("/"), root_dir=home.root):
            link = workspace.root / name
            if not link.exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(home.root / name)


@contextmanager
def cloned(address: Address) -> Iterator[tuple[Workspace, int]]:
    """Hold this machine's copy, at the head of the branch. Yield it with the lock's descriptor."""
    place = hashlib.sha256(f"{address.url} {address.branch}".encode()).hexdigest()[:8]
    top = clones_folder() / f"{address.id}-{place}"
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    workspace = Workspace((top / address.folder).resolve())
    workspace.root.mkdir(parents=True, exist_ok=True)
    with locked(workspace) as lock:
        _reset(top, workspace, address)
        if not workspace.exists() or workspace_id(workspace) != address.id:
            raise UserError(
                f"{address.url}: the branch {address.branch} no longer holds this workspace. "
                "Make the schedule again."
            )
        write_text(workspace.tracked_as, address.id)
        home = Workspace(Path(address.home))
        with suppress(UserError):  # the original is on another machine
            if workspace_id(home) == address.id:
                _link_private_files(workspace, home)
        yield workspace, lock

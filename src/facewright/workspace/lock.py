"""One run at a time in a workspace."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from facewright.errors import UserError
from facewright.workspace.layout import Workspace


class WorkspaceBusyError(UserError):
    """Another process holds the workspace."""


@contextmanager
def locked(workspace: Workspace) -> Iterator[int]:
    """Hold the workspace, and yield the lock's descriptor.

    The lock lasts until every process that inherited the descriptor is gone, however it ended.
    """
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    with (workspace.state / "lock").open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise WorkspaceBusyError(
                f"{workspace.root}: another run is using this workspace. Wait for it, or stop it."
            ) from None
        yield file.fileno()

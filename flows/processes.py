"""Child processes that cannot outlive this one, even if it is killed with SIGKILL."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any


@contextmanager
def tethered(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[str]"]:
    """Start a command. It and all that it starts are killed when the block or this process ends.

    They share a process group with a shell that waits on a pipe from here. The kernel closes the
    pipe however this process ends, and the shell then kills its group.
    """
    guard = ["/bin/sh", "-c", "read line; kill -s KILL 0"]
    with subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0) as watcher:
        assert watcher.stdin
        options.setdefault("stdin", subprocess.DEVNULL)
        with subprocess.Popen(command, process_group=watcher.pid, text=True, **options) as process:
            try:
                yield process
            finally:
                watcher.stdin.close()

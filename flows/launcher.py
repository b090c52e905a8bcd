"""The flow's end of the fork server: runs one stage, and relays what it prints."""

import json
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from facewright.errors import StageCrashedError, UserError
from facewright.flows.processes import tethered
from facewright.sources.entries import UnreachableSourceError
from facewright.workspace.layout import Workspace

_REPLY = "\0"


def reply(**message: Any) -> None:
    """Answer the flow, from the fork server or one of its forks."""
    print(f"\n{_REPLY}{json.dumps(message)}", flush=True)


class Launcher:
    """Starts importing for `stages` at once, so that it overlaps with Prefect's start."""

    def __init__(self, workspace: Workspace, lock: int, stages: list[str]) -> None:
        self._workspace, self._lock, self._stages = workspace, lock, stages
        self._running = ExitStack()
        self._server = self._start() if stages else None

    def _start(self) -> "subprocess.Popen[str]":
        return self._running.enter_context(
            tethered(
                # -P keeps the workspace's own files from shadowing a library.
                [sys.executable, "-P", "-u", "-m", "facewright.flows.forkserver", *self._stages],
                cwd=self._workspace.root,
                pass_fds=[self._lock],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                # Progress bars draw on a terminal; anywhere else their lines join the log.
                stderr=None if sys.stderr.isatty() else subprocess.STDOUT,
                errors="replace",
            )
        )

    def close(self) -> None:
        self._running.close()
        self._server = None

    def run(self, stage: str, parent: str, log: Callable[[str], None]) -> bool:
        """Bring a stage up to date. Return whether it ran, or came from DVC's cache."""
        if self._server is None or self._server.poll() is not None:
            self.close()
            self._server = self._start()
        assert self._server.stdin
        assert self._server.stdout
        print(json.dumps({"stage": stage, "parent": parent}), file=self._server.stdin, flush=True)
        outcome: dict[str, Any] = {}
        for line in self._server.stdout:
            if line.startswith(_REPLY):
                outcome |= json.loads(line.removeprefix(_REPLY))
            elif line.strip():
                log(line.rstrip())
            if "exit" in outcome:
                break
        if "unreachable" in outcome:
            raise UnreachableSourceError(*outcome["unreachable"])
        if "error" in outcome:
            raise UserError(outcome["error"])
        if "ran" not in outcome or "exit" not in outcome:
            code = outcome.get("exit", 1)
            how = f"was killed by signal {-code} (out of memory?)" if code < 0 else "crashed"
            raise StageCrashedError(f"Stage {stage} {how}.")
        return bool(outcome["ran"])

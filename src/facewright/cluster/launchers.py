"""What starts an agent on each node. Leaving a launcher's block stops them all."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from typing import NamedTuple

from facewright.cluster.config import ComputeConfig
from facewright.errors import UserError

AGENT = ("-P", "-u", "-m", "facewright.cluster.agent")
_STDERR = 2
_SECONDS_TO_STOP = 10


class Phase(Enum):
    QUEUED = auto()
    STARTED = auto()
    ENDED = auto()
    """One agent has failed, or none is left."""


class State(NamedTuple):
    phase: Phase
    detail: str = ""


Watch = Callable[[], State]


def state_of(codes: Sequence[int | None]) -> State:
    """Judge agents by their exit codes, which are None while they run."""
    failed = [f"node {node} ended with code {code}" for node, code in enumerate(codes) if code]
    if failed or None not in codes:
        return State(Phase.ENDED, ", ".join(failed) or "every node ended")
    return State(Phase.STARTED)


def _stop(agents: list["subprocess.Popen[bytes]"]) -> None:
    for agent in agents:
        agent.terminate()
    for agent in agents:
        with suppress(subprocess.TimeoutExpired):
            agent.wait(_SECONDS_TO_STOP)
        agent.kill()
        agent.wait()


@contextmanager
def by_command(url: str, compute: ComputeConfig) -> Iterator[Watch]:
    """Start one agent here, or one on each host through the user's command."""
    starts = [[sys.executable]]
    if compute.launcher == "command":
        python = compute.python or sys.executable
        starts = [
            [*(word.replace("{host}", host) for word in compute.command), python]
            for host in compute.hosts
        ]
    agents: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        stack.callback(_stop, agents)
        for node, start in enumerate(starts):
            command = [*start, *AGENT, url, str(node)]
            try:
                agents.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=_STDERR))
            except (FileNotFoundError, PermissionError) as error:
                raise UserError(
                    f"{start[0]}: {error.strerror}. Install it, or correct compute.command."
                ) from error
        yield lambda: state_of([agent.poll() for agent in agents])

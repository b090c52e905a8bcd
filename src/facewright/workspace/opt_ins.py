"""Which inconclusive candidates somebody has agreed to release."""

from collections.abc import Mapping

from facewright.config import Config
from facewright.workspace.layout import Workspace
from facewright.workspace.signoffs import OptIn, load_signoffs

OPT_IN_COMMAND = "accept --inconclusive --reason TEXT"


class OptIns(Config):
    """The opt-ins in force, less their names and times, which must not be params."""

    always: bool
    data: list[dict[str, str]]

    def covers(self, data: Mapping[str, str]) -> bool:
        """Say whether the candidate and the audit with these hashes may be released."""
        return self.always or data in self.data


def opt_ins(workspace: Workspace) -> OptIns:
    """Give the opt-ins since the last withdrawal."""
    given: list[OptIn] = []
    for entry in load_signoffs(workspace, OptIn):
        given = [*given, entry] if entry.action == "opted in" else []
    data = [entry.data for entry in given if entry.data]
    return OptIns(always=len(data) < len(given), data=data)

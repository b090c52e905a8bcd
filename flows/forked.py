"""What a process that was forked for one stage does."""

import sys
import traceback
from pathlib import Path

from facewright.errors import UserError
from facewright.flows.launcher import reply
from facewright.lineage.parent import open_experiment
from facewright.lineage.tracking import STATE_TAG
from facewright.sources.entries import UnreachableSourceError
from facewright.tasks.runner import run_stage
from facewright.workspace.graph import is_users_own, open_repo, recorded_states, reproduce
from facewright.workspace.layout import Workspace
from facewright.workspace.pinned import pinned_settings


def reproduce_stage(name: str, parent: str) -> None:
    """Bring a stage of the current folder's workspace up to date, and tell the flow how it went."""
    sys.excepthook = lambda *error: traceback.print_exception(*error, file=sys.stdout)
    workspace = Workspace(Path.cwd())
    try:
        settings = pinned_settings(workspace)
        with open_repo(workspace) as repo:

            def work() -> None:
                runs = open_experiment(workspace, settings)
                run_stage(workspace, settings, repo, name, runs, parent)

            ran = reproduce(repo, name, work)
            if ran and is_users_own(name):
                state, runs = recorded_states(repo)[name], open_experiment(workspace, settings)
                with runs.stage(parent, state, {STATE_TAG: "ran"}) as tracker:
                    tracker.log_result(state)
            reply(ran=ran)
    except UnreachableSourceError as error:
        reply(unreachable=error.args)
    except UserError as error:
        reply(error=str(error))
    except OSError as error:  # such as a full disk: worth a retry, but not a traceback
        print(error)

"""Imports the stages' libraries once, then forks a process for each stage that it is sent.

Importing torch, MLflow and Great Expectations takes longer than most stages do. Requests are JSON
lines on stdin. What a stage prints goes to stdout, where replies are the lines marked as such.
"""

import gc
import importlib
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from facewright.errors import UserError
from facewright.flows.launcher import REPLY
from facewright.lineage.parent import open_experiment
from facewright.tasks.runner import run_stage, stage_module
from facewright.workspace.graph import open_repo, reproduce
from facewright.workspace.layout import Workspace
from facewright.workspace.preflight import pinned_settings

# Imported on first use by MLflow and DVC, and so once for each stage if not here.
_LAZY = (
    "mlflow.store.tracking.sqlalchemy_store",
    "mlflow.store.model_registry.sqlalchemy_store",
    "dvc.cachemgr",
    "dvc.dvcfile",
    "dvc.parsing",
    "dvc.repo.index",
    "dvc.repo.reproduce",
    "dvc.utils.strictyaml",
    "ruamel.yaml",
    "scmrepo.git.backend.dulwich",
)


def _reply(**message: Any) -> None:
    print(f"\n{REPLY}{json.dumps(message)}", flush=True)


def _stage(workspace: Workspace, name: str, parent: str) -> NoReturn:
    code = 1
    sys.excepthook = lambda *error: traceback.print_exception(*error, file=sys.stdout)
    try:
        settings = pinned_settings(workspace)
        with open_repo(workspace) as repo:

            def work() -> None:
                runs = open_experiment(workspace, settings)
                run_stage(workspace, settings, repo, name, runs, parent)

            _reply(ran=reproduce(repo, name, work))
        code = 0
    except UserError as error:
        _reply(error=str(error))
    except OSError as error:
        print(error)
    sys.exit(code)


def serve(workspace: Workspace, stages: list[str]) -> None:
    # The collector would walk millions of objects that live for ever, and unshare their pages.
    gc.disable()
    for module in (*_LAZY, *(stage_module(name) for name in stages if ":" not in name)):
        importlib.import_module(module)
    if "torch" in sys.modules:
        importlib.import_module("torch._dynamo")  # the first optimiser would
    gc.freeze()
    gc.enable()
    for line in sys.stdin:
        request = json.loads(line)
        child = os.fork()
        if child == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            _stage(workspace, request["stage"], request["parent"])
        _reply(exit=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    serve(Workspace(Path.cwd()), sys.argv[1:])

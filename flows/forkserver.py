"""Imports the stages' libraries once, then forks a process for each stage that it is sent.

Importing torch, MLflow and Great Expectations takes longer than most stages do. Requests are JSON
lines on stdin. What a stage prints goes to stdout, where replies are the lines marked as such.
"""

import atexit
import gc
import importlib
import json
import os
import sys

from facewright.flows.launcher import reply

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


def serve(stages: list[str]) -> None:
    # Registered first, this runs after the libraries' own exit handlers, and spares each fork the
    # half second of dismantling their modules. So an outcome is in a reply, not in an exit code.
    atexit.register(os._exit, 0)
    # The collector would walk millions of objects that live for ever, and unshare their pages.
    gc.disable()
    from facewright.flows.forked import reproduce_stage
    from facewright.tasks.runner import stage_module
    from facewright.workspace.graph import is_users_own

    for module in (*_LAZY, *(stage_module(name) for name in stages if not is_users_own(name))):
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
            reproduce_stage(request["stage"], request["parent"])
            sys.exit()
        reply(exit=os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


if __name__ == "__main__":
    serve(sys.argv[1:])

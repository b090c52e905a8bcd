"""`facewright doctor`: try everything that a run will need, and change none of it."""

import os
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from facewright.device import DeviceChoice, chosen_device, gpus_for, on_device, visible_gpus
from facewright.errors import UserError
from facewright.flows.server import API_VARIABLE, check_prefect_server
from facewright.parallel import cores
from facewright.workspace import commits
from facewright.workspace.key import key_origin, load_key
from facewright.workspace.layout import Workspace
from facewright.workspace.mlflow_store import TRACKING_VARIABLE, check_tracking_server
from facewright.workspace.pinned import unpinned_settings
from facewright.workspace.preflight import Pins, make_pins
from facewright.workspace.remote import Remote, workspace_id

# Crops, candidates and releases, each in `out`, in DVC's cache and in a working cache.
_BYTES_PER_PHOTO = 250_000
_BYTES_FOR_MODELS = 10**9


@dataclass(frozen=True)
class Finding:
    text: str
    result: Literal["ok", "warning", "failed"] = "ok"


def _device(setting: DeviceChoice) -> Finding:
    with on_device(chosen_device(setting)):
        idle = [name for name in ("onnxruntime", "torch") if not gpus_for(name)]
        if not visible_gpus() or chosen_device() == "cpu":
            return Finding(f"the CPU, with {cores()} cores")
    if idle:
        return Finding(f"a GPU is visible, but unused by {' and '.join(idle)}", "warning")
    return Finding(f"GPUs: {visible_gpus()}")


def _mlflow() -> Finding:
    check_tracking_server()
    return Finding("the server answers" if os.environ.get(TRACKING_VARIABLE) else "embedded")


def _prefect(workspace: Workspace | None) -> Finding:
    if not os.environ.get(API_VARIABLE):
        return Finding("embedded")
    check_prefect_server()
    from facewright.flows.schedules import list_schedules

    for schedule in list_schedules(workspace_id(workspace)) if workspace else ():
        if not schedule.workers:
            text = f"no worker serves the schedule {schedule.name}. Start `facewright worker`."
            return Finding(text, "warning")
    return Finding("the server answers")


def _inputs(pins: Callable[[], Pins]) -> Finding:
    if problems := [*pins().unreachable, *pins().unreachable_sets.values()]:
        return Finding(f"{problems[0]}. Its last listing will be used.", "warning")
    return Finding(f"{pins().listing['reason'].null_count:,} photos, the settings and the pack")


def _key(workspace: Workspace) -> Finding:
    try:
        load_key(workspace, unpinned_settings(workspace).release.key_fingerprint)
    except UserError as error:
        return Finding(f"{error} Only a release needs it.", "warning")
    return Finding(key_origin(workspace))


def _disk(workspace: Workspace, photos: int) -> Finding:
    free = shutil.disk_usage(workspace.root).free
    needed = _BYTES_FOR_MODELS + photos * _BYTES_PER_PHOTO
    text = f"{free / 1e9:,.1f} GB free; running every stage takes about {needed / 1e9:,.1f} GB"
    return Finding(
        text, "ok" if free > needed else "failed" if free < _BYTES_FOR_MODELS else "warning"
    )


def _remote(workspace: Workspace) -> Finding:
    if unpinned_settings(workspace).storage.remote is None:
        return Finding("none: the data is on this machine only")
    store, name = Remote.of(workspace).store, f"doctor-{secrets.token_hex(8)}"
    store.write(name, name.encode())
    intact = store.read(name) == name.encode() and name in store.names()
    store.delete(name)
    if not intact:
        return Finding(f"{store}: does not give back what was written to it", "failed")
    return Finding(f"{store} can be written, read, listed and deleted from")


def _git(workspace: Workspace) -> Finding:
    if not (shutil.which("git") and "origin" in commits.git(workspace.root, "remote").split()):
        return Finding("no origin, which only schedules and `push --commit` need")
    commits.git(workspace.root, "ls-remote", "origin", "HEAD")
    return Finding("the origin answers")


def _try(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except (UserError, OSError) as error:
        return Finding(str(error), "failed")


def examine(workspace: Workspace | None) -> dict[str, Finding]:
    """Check this machine and the servers, and a workspace's needs if there is one."""
    found = {"mlflow": _try(_mlflow), "prefect": _try(partial(_prefect, workspace))}
    if workspace is None:
        return {"device": _try(partial(_device, "auto")), **found}
    workspace.state.mkdir(mode=0o700, exist_ok=True)
    pins = cache(partial(make_pins, workspace, []))
    found["inputs"] = _try(partial(_inputs, pins))
    photos = 0 if found["inputs"].result == "failed" else len(pins().listing)
    return {
        "device": _try(lambda: _device(unpinned_settings(workspace).compute.device)),
        "disk": _disk(workspace, photos),
        **found,
        "key": _try(partial(_key, workspace)),
        "remote": _try(partial(_remote, workspace)),
        "git": _try(partial(_git, workspace)),
    }

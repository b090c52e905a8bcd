"""`teachers=current`: the students that won their rounds, as `dvc.lock` last recorded them."""

import json
from pathlib import Path
from typing import Any

from facewright.errors import UserError
from facewright.workspace.findings import Findings
from facewright.workspace.graph import open_repo
from facewright.workspace.layout import Workspace


def stored_file(workspace: Workspace, digest: str) -> Path:
    """Find a teacher, or the listing of its folder, in DVC's cache."""
    with open_repo(workspace) as repo:
        file = Path(repo.cache.local.oid_to_path(digest.removeprefix("md5-")))
    if not file.exists():
        raise UserError(
            "teachers=current: DVC's cache lacks a teacher. Run `facewright pull`, or run without "
            "that setting to train new students."
        )
    return file


def current_teacher(workspace: Workspace, lock: dict[str, Any], number: int) -> str:
    """Give the DVC hash of a round's model, or nothing if no student won that round."""
    outs = lock.get("stages", {}).get(f"teacher@{number}", {}).get("outs", [])
    hashes = {out["path"]: out["md5"] for out in outs}
    if not hashes:
        return ""
    findings = stored_file(workspace, hashes[f"metrics/teacher_{number}.json"])
    if not Findings.load(findings).metrics["promoted"]:
        return ""
    listing = stored_file(workspace, hashes[f"out/rounds/{number}/teacher"])
    files = {entry["relpath"]: entry["md5"] for entry in json.loads(listing.read_bytes())}
    return f"md5-{files['model.onnx']}"

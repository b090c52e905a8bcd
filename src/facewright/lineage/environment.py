"""The code and the libraries that a run is using."""

import json
import platform
import sys
from pathlib import Path

import facewright
from facewright.lineage.records import Environment
from facewright.workspace.commits import git


def _commit(installed: dict[str, Path]) -> str | None:
    source = Path(facewright.__file__).parents[1]
    if source.name == "src" and (source.parent / ".git").exists():
        options = "--always", "--dirty", "--abbrev=40", "--exclude=*"
        return git(source, "describe", *options, check=False) or None
    if "facewright" in installed and (url := installed["facewright"] / "direct_url.json").exists():
        return json.loads(url.read_bytes()).get("vcs_info", {}).get("commit_id") or None
    return None


def present_environment() -> Environment:
    # The folders' names say it all. importlib.metadata would parse each package's description.
    folders = (found for entry in reversed(sys.path) for found in Path(entry).glob("*.dist-info"))
    installed = {folder.stem.partition("-")[0].lower(): folder for folder in folders}
    return Environment(
        facewright=facewright.__version__,
        commit=_commit(installed),
        python=platform.python_version(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        packages={name: installed[name].stem.partition("-")[2] for name in sorted(installed)},
    )

"""`init`: a folder with settings, a pipeline, a salt and a release key, under git and DVC."""

import secrets
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml
from dvc.repo import Repo
from omegaconf import OmegaConf
from scmrepo.exceptions import SCMError
from scmrepo.git import Git

from facewright.data.listing import list_files
from facewright.errors import UserError
from facewright.files import write_text
from facewright.models.packs import find_pack
from facewright.workspace import auto
from facewright.workspace.compose import compose_settings, split_overrides
from facewright.workspace.graph import open_repo, silence_dvc
from facewright.workspace.key import create_key, fingerprint
from facewright.workspace.layout import STARTER, Workspace
from facewright.workspace.preflight import round_pins, write_params
from facewright.workspace.settings import Settings, check_settings

_HEADER = """\
# This workspace's settings. Whatever is not here has the default of the installed Facewright.
# params.yaml shows every setting after a run; docs/configuration.md explains them.
"""
_PRIVATE = ("/.facewright/", "/out/", "/metrics/", "/inputs/salt", "/inputs/listing.parquet")


def create_workspace(
    folder: Path, source: Path, models: str | None, overrides: list[str]
) -> tuple[Workspace, Settings]:
    """Make a workspace. The source, the pack and the settings are checked first."""
    workspace, source = Workspace(folder.resolve()), source.resolve()
    _refuse_clashes(workspace, source)
    list_files(source)
    pack = find_pack(models)
    inside = source.is_relative_to(workspace.root)
    location = source.relative_to(workspace.root) if inside else source
    name = str(Path(pack.name).resolve()) if Path(pack.name).is_file() else pack.name
    own = _own_settings(workspace, str(location), name, overrides)
    settings = _check(workspace, own, overrides)

    workspace.state.mkdir(mode=0o700, parents=True, exist_ok=True)
    own.setdefault("release", {})["key_fingerprint"] = fingerprint(create_key(workspace))
    photos = [f"/{_literal(location.as_posix())}/"] if inside else []
    _append(workspace.root / ".gitignore", [*_PRIVATE, *photos])
    write_params(workspace, {"pins": round_pins(settings)})
    _start_dvc(workspace)
    _append(workspace.root / ".dvcignore", ["/.facewright/", "/.venv/", *photos])
    if not workspace.salt.exists():
        write_text(workspace.salt, secrets.token_hex(32))
    with chdir(workspace.root), open_repo(workspace) as repo:
        with repo.config.edit() as config:
            config["core"] |= {"check_update": False, "analytics": False}
        repo.add(str(workspace.salt))
    # Last, because this file marks the workspace as complete.
    write_text(workspace.config, _HEADER + yaml.safe_dump(own, sort_keys=False))
    return workspace, settings


def _refuse_clashes(workspace: Workspace, source: Path) -> None:
    if workspace.exists():
        raise UserError(
            f"{workspace.root}: already a workspace. Edit its conf/config.yaml, "
            "or choose another folder."
        )
    if workspace.root.is_relative_to(source):
        raise UserError(f"{workspace.root}: inside the source. Choose a folder outside {source}.")
    ours = [workspace.config, workspace.out, workspace.metrics, workspace.resolved]
    pipeline = (STARTER / "pipeline.yaml").read_bytes()
    if not (workspace.pipeline.is_file() and workspace.pipeline.read_bytes() == pipeline):
        ours += [workspace.pipeline, workspace.params, workspace.salt.parent]
    if taken := [path for path in ours if path.exists()]:
        raise UserError(
            f"{taken[0]}: in the way of a workspace. Move it, or choose another folder."
        )


def _own_settings(
    workspace: Workspace, source: str, pack: str, overrides: list[str]
) -> dict[str, Any]:
    presets, assignments = split_overrides(workspace.config.parent, overrides)
    defaults = ["facewright", *({f"override {group}": name} for group, name in presets.items())]
    # To Hydra, an unescaped ${ in a path would start an expression.
    source, pack = (path.replace("${", r"\${") for path in (source, pack))
    own = {"defaults": [*defaults, "_self_"], "source": {"path": source}, "models": {"pack": pack}}
    if "models" in presets:
        del own["models"]
    merged = OmegaConf.to_container(OmegaConf.merge(own, assignments))
    assert isinstance(merged, dict)
    return {str(key): value for key, value in merged.items()}


def _check(workspace: Workspace, own: dict[str, Any], overrides: list[str]) -> Settings:
    with tempfile.TemporaryDirectory() as scratch:
        conf = Path(scratch)
        if workspace.config.parent.is_dir():
            shutil.copytree(workspace.config.parent, conf, dirs_exist_ok=True)
        write_text(conf / workspace.config.name, yaml.safe_dump(own))
        return check_settings(auto.fill(compose_settings(conf, []), {}), overrides)


def _literal(path: str) -> str:
    return "".join(f"\\{letter}" if letter in "\\[]*?" else letter for letter in path)


def _append(file: Path, lines: list[str]) -> None:
    present = file.read_text().splitlines() if file.exists() else []
    write_text(
        file, "".join(f"{line}\n" for line in present + [x for x in lines if x not in present])
    )


def _start_dvc(workspace: Workspace) -> None:
    """Join the git repository that the folder is in, if that would track it; else start one."""
    if (workspace.root / ".dvc").is_dir():
        return
    try:
        with Git(str(workspace.root)) as git:
            tracked = not git.is_ignored(str(workspace.root / ".dvc"))
    except SCMError:
        tracked = False
    if not tracked:
        Git.init(str(workspace.root)).close()
    silence_dvc()
    Repo.init(str(workspace.root), subdir=not (workspace.root / ".git").exists()).close()

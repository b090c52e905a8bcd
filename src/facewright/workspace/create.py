"""`init`: a folder with settings, a pipeline, a salt and a release key, under git and DVC."""

import secrets
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any

import yaml
from dvc.repo import Repo
from omegaconf import OmegaConf
from scmrepo.exceptions import SCMError
from scmrepo.git import Git

from facewright.errors import UserError
from facewright.files import write_text
from facewright.models.packs import BUILT_IN, find_pack
from facewright.sources.config import MAIN, SourceConfig
from facewright.sources.listing import list_sources
from facewright.sources.locations import Location, is_address
from facewright.workspace import auto
from facewright.workspace.compose import compose_settings, split_overrides
from facewright.workspace.graph import open_repo, silence_dvc
from facewright.workspace.inputs import (
    keep_private,
    personal_patterns,
    refuse_enclosing,
    source_locations,
)
from facewright.workspace.key import create_key, fingerprint
from facewright.workspace.layout import STARTER, Workspace
from facewright.workspace.pinning import write_params
from facewright.workspace.preflight import LISTING_CACHE, round_pins
from facewright.workspace.registered import SCHEME, local_pack
from facewright.workspace.settings import Settings, check_settings

_HEADER = """\
# This workspace's settings. Whatever is not here has the default of the installed Facewright.
# params.yaml shows every setting after a run; docs/configuration.md explains them.
"""


def create_workspace(
    folder: Path,
    sources: Location | Mapping[str, SourceConfig],
    models: str | None,
    overrides: list[str],
) -> tuple[Workspace, Settings]:
    """Make a workspace for one source, or for several by name, of which one is "main".

    The settings, the pack and the sources are checked first.
    """
    workspace = Workspace(folder.resolve())
    _refuse_clashes(workspace)
    if not isinstance(sources, Mapping):
        sources = {MAIN: SourceConfig(path=str(sources))}
    name = find_pack(local_pack(models, None)).name
    if models and models.startswith(SCHEME):
        name = models
    elif name not in BUILT_IN:
        name = str(Path(name).resolve())
    own = _own_settings(workspace, sources, name, overrides)
    settings = _check(workspace, own, overrides)
    locations = source_locations(workspace, settings)
    for location in locations.values():
        refuse_enclosing(workspace, location)
    with tempfile.TemporaryDirectory() as cache:
        personal = personal_patterns(workspace, settings, list_sources(locations, Path(cache)))
        workspace.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.copytree(cache, workspace.state / LISTING_CACHE, dirs_exist_ok=True)

    own.setdefault("release", {})["key_fingerprint"] = fingerprint(create_key(workspace))
    keep_private(workspace, personal)
    write_params(workspace, {"pins": round_pins(settings)})
    _start_dvc(workspace)
    if not workspace.salt.exists():
        write_text(workspace.salt, secrets.token_hex(32))
    with chdir(workspace.root), open_repo(workspace) as repo:
        with repo.config.edit() as config:
            config["core"] |= {"check_update": False, "analytics": False}
        repo.add(str(workspace.salt))
    # Last, because this file marks the workspace as complete.
    write_text(workspace.config, _HEADER + yaml.safe_dump(own, sort_keys=False))
    return workspace, settings


def _refuse_clashes(workspace: Workspace) -> None:
    if workspace.exists():
        raise UserError(
            f"{workspace.root}: already a workspace. Edit its conf/config.yaml, "
            "or choose another folder."
        )
    ours = [workspace.config, workspace.out, workspace.metrics, workspace.resolved]
    pipeline = (STARTER / "pipeline.yaml").read_bytes()
    if not (workspace.pipeline.is_file() and workspace.pipeline.read_bytes() == pipeline):
        ours += [workspace.pipeline, workspace.params, workspace.salt.parent]
    if taken := [path for path in ours if path.exists()]:
        raise UserError(
            f"{taken[0]}: in the way of a workspace. Move it, or choose another folder."
        )


def _escaped(text: str) -> str:
    # To Hydra, an unescaped ${ would start an expression.
    return text.replace("${", r"\${")


def _source_settings(workspace: Workspace, source: SourceConfig) -> dict[str, str]:
    """Write a source down so that it is found from the workspace, and moves with it if inside."""
    path = source.path
    if not is_address(path):
        given = Path(path).expanduser()
        # A file keeps its own name and place: a link's target may have neither suffix nor siblings.
        place = given.resolve() if given.is_dir() else given.parent.resolve() / given.name
        inside = place.is_relative_to(workspace.root)
        path = str(place.relative_to(workspace.root) if inside else place)
    stated = source.model_dump(exclude_defaults=True) | {"path": path}
    return {key: _escaped(value) for key, value in stated.items()}


def _own_settings(
    workspace: Workspace, sources: Mapping[str, SourceConfig], pack: str, overrides: list[str]
) -> dict[str, Any]:
    presets, assignments = split_overrides(workspace.config.parent, overrides)
    defaults = ["facewright", *({f"override {group}": name} for group, name in presets.items())]
    further = {name: _source_settings(workspace, source) for name, source in sources.items()}
    own = {
        "defaults": [*defaults, "_self_"],
        "source": further.pop(MAIN),
        **({"sources": further} if further else {}),
        "models": {"pack": _escaped(pack)},
    }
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

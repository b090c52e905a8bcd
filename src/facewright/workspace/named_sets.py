"""A workspace's named test sets: where they are, their pins, and clearing away those that go."""

import shutil
from collections.abc import Callable, Mapping
from typing import Any

from facewright.files import remove_partials
from facewright.sources.entries import UnreachableSourceError
from facewright.sources.locations import locate
from facewright.testsets.pins import SetPlace
from facewright.workspace.inputs import refuse_enclosing
from facewright.workspace.layout import TEST_SETS, Workspace
from facewright.workspace.settings import Settings

STAGES = ("test_set", "pack_score", "score")
NOTHING_NAMED = "inputs/salt"
"""DVC cannot leave a dep out, so this one, which never changes, stands in for the sets."""
_CACHE = "test_sets"


def set_place(workspace: Workspace, settings: Settings, name: str) -> SetPlace:
    cache = workspace.state / _CACHE / name
    return SetPlace(settings.test_sets[name], workspace.root, settings.attributes, cache)


def pin_sets(
    workspace: Workspace, settings: Settings, last_params: Callable[[], Mapping[str, Any]]
) -> tuple[dict[str, Any], dict[str, str]]:
    """Give each set's pins, and the problem of each one that is out of reach.

    Such a set keeps its pin from the last params, if its crops would be made as they were.
    """
    pins, unreachable = {}, {}
    for name, config in sorted(settings.test_sets.items()):
        for path in config.places:
            refuse_enclosing(workspace, locate(path, workspace.root))
        try:
            content = set_place(workspace, settings, name).content()
        except UnreachableSourceError as error:
            before = last_params()
            earlier = before.get("test_sets", {}).get(name, {})
            now = config.model_dump(exclude=set(type(config.pooling).model_fields))
            if any(earlier.get(key) != value for key, value in now.items()):
                raise
            content, unreachable[name] = before["pins"]["test_sets"][name]["content"], error.problem
        pins[name] = {"content": content, "pooling": config.pooling.model_dump()}
    return pins, unreachable


def forget_unnamed(workspace: Workspace, settings: Settings) -> None:
    """Remove the outputs of sets that are no longer named. They stay in DVC's cache."""
    for parent in (workspace.root / TEST_SETS, workspace.scores, workspace.state / _CACHE):
        for folder in parent.glob("*/"):
            remove_partials(folder)
            if folder.name not in settings.test_sets:
                for stage in STAGES:
                    (workspace.metrics / f"{stage}_{folder.name}.json").unlink(missing_ok=True)
                shutil.rmtree(folder)

"""From a recorded hash to its bytes. Every reader of a version comes through `Store.contents`."""

import json
from functools import cached_property
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import TYPE_CHECKING

from facewright.errors import UserError
from facewright.workspace.layout import Workspace
from facewright.workspace.objects import FOLDER, is_intact, object_name

if TYPE_CHECKING:
    from facewright.workspace.remote import Remote


class MissingError(UserError):
    """No whole copy of an object is in DVC's cache or on the remote."""


class Store:
    """DVC's cache, and behind it the remote, which is not opened until something is missing."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._fetching = workspace, Lock()

    @cached_property
    def cache(self) -> Path:
        from dvc.config import Config  # a whole Repo would take longer than most queries

        folder = self._workspace.root / ".dvc"
        return Path(Config(str(folder))["cache"].get("dir") or folder / "cache")

    @cached_property
    def remote(self) -> "Remote | None":
        from facewright.workspace.pinned import unpinned_settings
        from facewright.workspace.remote import Remote

        named = unpinned_settings(self._workspace).storage.remote
        return Remote.of(self._workspace) if named else None

    @cached_property
    def pushed(self) -> set[str]:
        """The names of the remote's objects."""
        return set(self.remote.store.names()) if self.remote else set()

    def local(self, digest: str) -> Path:
        return self.cache / object_name(digest)

    def fetch(self, path: str, digest: str, check: bool = False) -> Path:
        """Give an object in the cache. With `check`, an altered copy there does not count."""
        file = self.local(digest)
        if file.exists() and (not check or is_intact(file, digest)):
            return file
        with self._fetching:
            if self.remote and object_name(digest) in self.pushed:
                self.remote.download(digest)
                return file
        problem = f"is altered in {file}" if file.exists() else "is not in DVC's cache"
        there = "the remote lacks it" if self.remote else "storage.remote is not set"
        raise MissingError(
            f"{path} ({digest}) {problem}, and {there}. Unless it was pruned, run "
            "`facewright push` in a copy that has it."
        )

    def contents(self, path: str, digest: str) -> dict[str, str]:
        """Give the path and the hash of each file that a recorded file or folder consists of."""
        files = {path: digest}
        if digest.endswith(FOLDER):
            listing = json.loads(self.fetch(path, digest, check=True).read_bytes())
            files = {f"{path}/{entry['relpath']}": entry["md5"] for entry in listing}
        for name in map(PurePosixPath, files):
            if name.is_absolute() or ".." in name.parts:
                raise UserError(f"{name}: recorded, but outside the workspace. Restore history/.")
        return files

    def file(self, path: str, digest: str, name: str | None = None) -> Path:
        """Give a recorded file, or the one of this name in a recorded folder."""
        wanted = f"{path}/{name}" if name else path
        return self.fetch(wanted, self.contents(path, digest)[wanted])

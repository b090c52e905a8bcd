"""The workspace's own part of `storage.remote`, laid out as a DVC remote.

Objects travel through the stores that clusters use. DVC's S3 plugin would tie botocore to a few
old releases, and cannot delete an object's older versions.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml
from dvc.exceptions import DvcException

from facewright.cleaning.choices import NO_CHOICES_YET
from facewright.cluster.stores import Store, open_store
from facewright.errors import UserError
from facewright.files import atomic, remove_partials
from facewright.progress import progress
from facewright.workspace.commits import git
from facewright.workspace.graph import open_repo
from facewright.workspace.layout import Workspace
from facewright.workspace.objects import FOLDER, is_intact, md5, object_name
from facewright.workspace.pinned import unpinned_settings

DVC_NAME = "facewright"
"""What plain DVC calls the remote: `dvc pull -r facewright`."""
_CONCURRENT_TRANSFERS = 4


@dataclass(frozen=True)
class Moved:
    files: int
    bytes: int


def salt_digest(workspace: Workspace) -> str:
    pointer = workspace.salt.with_suffix(".dvc")
    try:
        return str(yaml.safe_load(pointer.read_bytes())["outs"][0]["md5"])
    except (OSError, yaml.YAMLError, LookupError, TypeError) as error:
        raise UserError(f"{pointer}: missing or damaged. Restore it from git.") from error


def workspace_id(workspace: Workspace) -> str:
    """Name a workspace and all its clones, by the salt's hash, which git holds."""
    return hashlib.sha256(f"workspace {salt_digest(workspace)}".encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Remote:
    store: Store
    cache: Path
    """The folder of DVC's cache."""

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        url = unpinned_settings(workspace).storage.remote
        if url is None:
            raise UserError(
                f"{workspace.config}: storage.remote is not set. Add `storage: {{remote: "
                "s3://BUCKET/PREFIX}`, or the path of a shared folder."
            )
        with open_repo(workspace) as repo:
            cache = Path(repo.cache.local_cache_dir)
        return cls(open_store(url) / "workspaces" / workspace_id(workspace), cache)

    def _local(self, digest: str) -> Path:
        return self.cache / object_name(digest)

    def _contents(self, digests: set[str]) -> set[str]:
        """Give the plain files among these objects, and those within the folders among them."""
        folders = {digest for digest in digests if digest.endswith(FOLDER)}
        listings = (json.loads(self._local(folder).read_bytes()) for folder in folders)
        return digests - folders | {entry["md5"] for listing in listings for entry in listing}

    def send(self, digests: Iterable[str]) -> Moved:
        """Upload what the remote lacks. A folder's listing goes last, and so vouches for it."""
        wanted, stored = set(digests), set(self.store.names())
        folders = {digest for digest in wanted if digest.endswith(FOLDER)}
        lacking = {digest for digest in wanted if object_name(digest) not in stored}
        self._require(lacking)
        known = {digest for digest in wanted if self._local(digest).exists()}
        files = {digest for digest in self._contents(known) if object_name(digest) not in stored}
        self._require(files)
        return self._move("Pushing", self._upload, files, lacking & folders)

    def _require(self, digests: set[str]) -> None:
        if lost := sorted(digest for digest in digests if not self._local(digest).exists()):
            raise UserError(
                f"{self.cache}: lacks {len(lost)} of the objects to push, such as {lost[0]}, and "
                "so does the remote. Push from the copy that made them, or run again."
            )

    def _upload(self, digest: str) -> None:
        if not is_intact(self._local(digest), digest):
            raise UserError(
                f"{self._local(digest)}: altered since it was stored, and not pushed. Delete it, "
                "and run again."
            )
        self.store.upload(object_name(digest), self._local(digest))

    def fetch(self, digests: Iterable[str]) -> Moved:
        """Download what DVC's cache lacks, and check each object against its hash."""
        wanted, stored = set(digests), set(self.store.names())

        def download(these: set[str]) -> Moved:
            lacking = {digest for digest in these if not self._local(digest).exists()}
            if lost := sorted(digest for digest in lacking if object_name(digest) not in stored):
                raise UserError(
                    f"{self.store}: lacks {len(lost)} of the objects to pull, such as {lost[0]}. "
                    "Run `facewright push` in the copy that made them."
                )
            for folder in {self._local(digest).parent for digest in lacking}:
                remove_partials(folder)
            return self._move("Pulling", self.download, lacking)

        listings = download({digest for digest in wanted if digest.endswith(FOLDER)})
        files = download(self._contents(wanted))
        return Moved(listings.files + files.files, listings.bytes + files.bytes)

    def download(self, digest: str) -> None:
        """Put one object in DVC's cache, if it is whole."""
        with atomic(self._local(digest)) as partial:
            self.store.download(object_name(digest), partial)
            if not is_intact(partial, digest):
                raise UserError(
                    f"{self.store}/{object_name(digest)}: altered since it was pushed. Delete it "
                    "there, and run `facewright push` in a copy that has it."
                )
            partial.chmod(0o444)

    def _move(self, title: str, move: Callable[[str], None], *batches: set[str]) -> Moved:
        sizes = []
        with (
            progress(title, sum(map(len, batches)), "files") as advance,
            ThreadPoolExecutor(_CONCURRENT_TRANSFERS) as pool,
        ):
            for batch in map(sorted, batches):
                for digest, _ in zip(batch, pool.map(move, batch), strict=True):
                    sizes.append(self._local(digest).stat().st_size)
                    advance(1)
        return Moved(len(sizes), sum(sizes))


def present_digests(workspace: Workspace) -> set[str]:
    """Give the hash of everything that `dvc.lock` and the .dvc files now record."""
    with open_repo(workspace) as repo:
        outs = repo.index.outs
        return {
            out.hash_info.value for out in outs if out.use_cache and out.can_push and out.hash_info
        }


def _has_choices(workspace: Workspace) -> bool:
    return workspace.choices.exists() and workspace.choices.read_bytes() != NO_CHOICES_YET.encode()


def require_recorded_choices(workspace: Workspace) -> None:
    """Stop if a commit would leave a person's choices behind, as only `dvc.lock` names them."""
    if _has_choices(workspace) and md5(workspace.choices) not in present_digests(workspace):
        raise UserError(
            f"{workspace.choices}: no run has taken it in, so others would not get it. "
            "Run first: `facewright run ingest` is enough."
        )


def _spare_choices(workspace: Workspace, recorded: set[str]) -> None:
    """Stop at choices that this branch never had. DVC would drop them, as its cache has a copy."""
    if not _has_choices(workspace) or (digest := md5(workspace.choices)) in recorded:
        return
    if not git(workspace.root, "log", "-1", f"-S{digest}", "--", "dvc.lock", check=False):
        raise UserError(
            f"{workspace.choices}: holds choices that were never committed. Move it away and "
            "merge it afterwards, or let `facewright pull --force` replace it."
        )


def push(workspace: Workspace, remote: Remote, also: Iterable[str] = ()) -> Moved:
    """Upload the present version, and `also` these hashes. The caller holds the workspace."""
    moved = remote.send({*present_digests(workspace), *also})
    # Not as the default remote, whose plugin DVC would load for every command.
    with open_repo(workspace) as repo, repo.config.edit() as config:
        config["remote"][DVC_NAME] = {"url": remote.store.url}
    return moved


def pull(workspace: Workspace, remote: Remote, force: bool = False) -> Moved:
    """Put the outputs that `dvc.lock` records in place. The caller holds the workspace."""
    recorded = present_digests(workspace)
    if not force:
        _spare_choices(workspace, recorded)
    moved = remote.fetch(recorded)
    with open_repo(workspace) as repo:
        try:
            repo.checkout(force=force, allow_missing=True)
        except DvcException as error:
            advice, _, files = str(error).partition("\n")
            if "unsaved files" not in advice:
                raise
            raise UserError(
                f"{files.splitlines()[0]}: changed since the last run, and stored nowhere else. "
                "Move it away, or let `facewright pull --force` replace it."
            ) from error
    return moved

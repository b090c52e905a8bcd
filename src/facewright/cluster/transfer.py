"""Files that travel by their hash: from the launcher to the store, and on to a node's cache."""

import fcntl
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from facewright.cluster.job import Transfer
from facewright.cluster.stores import Store, open_store
from facewright.files import atomic, remove_partials, sha256
from facewright.models.cache import cache_root
from facewright.progress import progress

_FILES_AT_ONCE = 4


def _each(description: str, action: Callable[[str], str], names: Collection[str]) -> dict[str, str]:
    done = {}
    with (
        progress(description, len(names), "files") as advance,
        ThreadPoolExecutor(_FILES_AT_ONCE) as pool,
    ):
        for name, outcome in zip(names, pool.map(action, names), strict=True):
            done[name] = outcome
            advance(1)
    return done


def files_in(folder: Path) -> list[str]:
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def send(folder: Path, names: Collection[str], store: Store) -> dict[str, str]:
    """Make the store hold these files and no others, and give their hashes."""
    present = set(store.names())

    def upload(file: str) -> str:
        digest = sha256(Path(file))
        if digest not in present:
            store.upload(digest, Path(file))
        return digest

    # Two selections of one FaceSet link to the same shards.
    files = {name: os.path.realpath(folder / name) for name in names}
    sent = _each("Sending", upload, {*files.values()})
    hashes = {name: sent[file] for name, file in files.items()}
    for stale in present - set(hashes.values()):
        store.delete(stale)
    return hashes


def fetch(store: Store, hashes: Mapping[str, str], folder: Path) -> None:
    """Give each name in `folder` the content with its hash, unless it has that already."""

    def download(name: str) -> str:
        digest, file = hashes[name], folder / name
        if not (file.exists() and sha256(file) == digest):
            with atomic(file) as partial:
                store.download(digest, partial)
                if sha256(partial) != digest:
                    store.delete(digest)  # so that the next attempt sends it again
                    raise OSError(f"{store.url}/{digest}: was damaged, and has been deleted.")
        return digest

    _each("Fetching", download, hashes)


def node_cache(owner: str) -> Path:
    """Give the one folder in which this machine holds a workspace's data."""
    return cache_root() / "training" / owner


def _others(folder: Path, wanted: Iterable[str]) -> set[Path]:
    return set(folder.glob("*")) - {folder / name for name in wanted}


def fetch_inputs(transfer: Transfer, others: Store, folder: Path) -> None:
    """Lay out a job's inputs in `folder`, which is node_cache(owner)/jobs/ATTEMPT/NODE.

    Shards that the job does not name leave the cache, as does all that killed attempts left.
    """
    cache = node_cache(transfer.owner)
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    shards, digests = cache / "shards", set(transfer.shards.values())
    # Nodes may share a home folder.
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for stale in _others(cache / "jobs", [folder.parent.name]):
            shutil.rmtree(stale, ignore_errors=True)
        remove_partials(shards)
        for stale in _others(shards, digests):
            stale.unlink()
        fetch(open_store(transfer.shards_url), {digest: digest for digest in digests}, shards)
    fetch(others, transfer.others, folder)
    for name, digest in transfer.shards.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(shards / digest)

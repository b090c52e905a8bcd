"""An s3:// prefix with a folder per person. Listing it downloads nothing."""

import hashlib
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import boto3
import pyarrow as pa
from botocore.config import Config
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    IncompleteReadError,
    ReadTimeoutError,
    ResponseStreamingError,
)

from facewright.sources.entries import (
    LARGEST_FILE,
    UnreachableSourceError,
    changed_error,
    entries,
    values,
)
from facewright.sources.names import inner_path, is_data, is_photo, label_of, made_unique

_CONCURRENT_READS = 16
_ATTEMPTS = 5
_KEYS_PER_PAGE = 1000
ADVICE = "Check the address, the credentials and AWS_ENDPOINT_URL."


@lru_cache(maxsize=1)
def client_of(_process: int) -> Any:
    config = Config(
        retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
        connect_timeout=10,
        max_pool_connections=_CONCURRENT_READS,
    )
    return boto3.Session().client("s3", config=config)


def split_url(url: str) -> tuple[str, str]:
    bucket, _, prefix = url.partition(":")[2].strip("/").partition("/")
    return bucket, f"{prefix}/" if prefix else ""


def cause_of(error: Exception) -> str:
    # The error's own text may hold an object's key, and so a person's name.
    return str(
        error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
    )


def pages(bucket: str, prefix: str, operation: str, field: str) -> Iterator[dict[str, Any]]:
    paginator = client_of(os.getpid()).get_paginator(operation)
    paging = {"PageSize": _KEYS_PER_PAGE}
    for page in paginator.paginate(Bucket=bucket, Prefix=prefix, PaginationConfig=paging):
        yield from page.get(field, [])


def _objects(url: str) -> list[tuple[str, str, str | None, int]]:
    """Give the key, ETag, version and size of each current object."""
    try:
        return [
            (found["Key"], found["ETag"], found["VersionId"], found["Size"])
            for found in pages(*split_url(url), "list_object_versions", "Versions")
            if found["IsLatest"]
        ]
    except ClientError as error:
        # Listing versions is a permission of its own, and some stores have no versions.
        if cause_of(error) not in ("AccessDenied", "NotImplemented"):
            raise
    current = pages(*split_url(url), "list_objects_v2", "Contents")
    return [(found["Key"], found["ETag"], None, found["Size"]) for found in current]


def list_objects(url: str) -> pa.Table:
    """List a prefix. `sha256` stands for each object's ETag and version."""
    try:
        objects = sorted(_objects(url), key=lambda found: found[0])
    except (BotoCoreError, ClientError, ValueError) as error:
        raise UnreachableSourceError(
            f"{url}: cannot be listed ({cause_of(error)})", ADVICE
        ) from error
    prefix = split_url(url)[1]
    names = ("path", "label", "sha256", "reason", "file", "etag", "version")
    rows = []
    for key, etag, stated_version, size in objects:
        file = key.removeprefix(prefix)
        if key.endswith("/") or not is_data(file):
            continue
        path = inner_path(file)
        version = None if stated_version == "null" else stated_version
        reason = "too_large" if size > LARGEST_FILE else None
        reason = reason if size and is_photo(path) else "not_an_image"
        digest = "" if reason else hashlib.sha256(f"{etag} {version}".encode()).hexdigest()
        rows.append((path, label_of(path), digest, reason, file, etag, version))
    columns = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    return entries("s3", **columns | {"path": made_unique(row[0] for row in rows)})


def _download(client: Any, request: dict[str, str], attempts: int = _ATTEMPTS) -> bytes:
    try:
        return bytes(client.get_object(**request)["Body"].read())
    except (IncompleteReadError, ReadTimeoutError, ResponseStreamingError):
        # boto3 retries a request, but not a body that breaks off.
        if attempts == 1:
            raise
        return _download(client, request, attempts - 1)


def _read(client: Any, url: str, row: tuple[Any, ...]) -> bytes | None:
    (bucket, prefix), (file, etag, version) = split_url(url), row
    request = {"Bucket": bucket, "Key": prefix + file}
    try:
        return _download(
            client, request | ({"VersionId": version} if version else {"IfMatch": etag})
        )
    except (BotoCoreError, ClientError) as error:
        cause = cause_of(error)
    if cause in ("PreconditionFailed", "NoSuchKey", "NoSuchVersion"):
        raise changed_error()
    if cause == "InvalidObjectState":  # in cold storage
        return None
    raise UnreachableSourceError(f"An object in S3 cannot be read ({cause})", ADVICE)


def read_objects(url: str, rows: pa.Table) -> Iterator[bytes | None]:
    """Download the listed version of each object, several at a time."""
    read = partial(_read, client_of(os.getpid()), url)
    with ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        # In batches, so that a slow consumer does not have a whole chunk of photos waiting.
        for batch in rows.to_batches(4 * _CONCURRENT_READS):
            yield from pool.map(read, values(pa.table(batch), "file", "etag", "version"))

"""Whole objects under an S3 prefix or in a folder: all that a job's machines share."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from boto3.exceptions import Boto3Error
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from facewright.errors import UserError
from facewright.files import atomic
from facewright.sources.s3 import ADVICE, cause_of, client_of, pages, split_url
from facewright.training.store import Folder

_KEYS_PER_DELETE = 1000
_NOT_OFFERED = ("AccessDenied", "NotImplemented")


class Disk(Folder):
    @property
    def url(self) -> str:
        return str(self.path)

    def __truediv__(self, name: str) -> "Disk":
        return Disk(self.path / name)

    def upload(self, name: str, file: Path) -> None:
        with atomic(self.path / name) as partial:
            shutil.copyfile(file, partial)

    def download(self, name: str, file: Path) -> None:
        shutil.copyfile(self.path / name, file)

    def names(self) -> list[str]:
        """List every finished object, at any depth, in order."""
        found = []
        for parent, folders, files in os.walk(self.path):
            folders[:] = [folder for folder in folders if not folder.startswith(".")]
            found += [os.path.relpath(Path(parent, file), self.path) for file in files]
        return sorted(found)

    def clear(self) -> None:
        # A node that has not yet noticed the end of its job may still be writing.
        shutil.rmtree(self.path, ignore_errors=True)


@dataclass(frozen=True)
class Bucket:
    """What is deleted goes with its older versions and unfinished uploads: it is personal data."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Bucket":
        return Bucket(f"{self.url}/{name}")

    def _address(self, name: str) -> dict[str, str]:
        bucket, prefix = split_url(self.url)
        return {"Bucket": bucket, "Key": prefix + name}

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """Raise a UserError where S3 refuses, and an OSError where trying again may help."""
        try:
            yield client_of(os.getpid())
        except (Boto3Error, BotoCoreError, ClientError) as error:
            reason = error.__context__ if isinstance(error.__context__, ClientError) else error
            problem = f"s3://{split_url(self.url)[0]}: cannot be used ({cause_of(reason)})."
            refused = isinstance(reason, NoCredentialsError) or (
                isinstance(reason, ClientError)
                and reason.response["ResponseMetadata"]["HTTPStatusCode"] < 500
            )
            if cause_of(reason) == "NoSuchBucket":
                raise UserError(
                    f"{problem} Create the bucket, or correct storage.remote."
                ) from None
            raise (UserError if refused else ConnectionError)(f"{problem} {ADVICE}") from error

    def read(self, name: str) -> bytes | None:
        with self._client() as s3, suppress(s3.exceptions.NoSuchKey):
            return bytes(s3.get_object(**self._address(name))["Body"].read())
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._client() as s3:
            s3.upload_fileobj(BytesIO(data), **self._address(name))

    def upload(self, name: str, file: Path) -> None:
        with self._client() as s3:
            s3.upload_file(Filename=str(file), **self._address(name))

    def download(self, name: str, file: Path) -> None:
        with self._client() as s3:
            s3.download_file(Filename=str(file), **self._address(name))

    def names(self) -> list[str]:
        """List every finished object, at any depth, in order."""
        prefix = split_url(self.url)[1]
        with self._client():
            found = pages(*split_url(self.url), "list_objects_v2", "Contents")
            return sorted(entry["Key"].removeprefix(prefix) for entry in found)

    def delete(self, name: str) -> None:
        bucket, key = self._address(name).values()
        self._purge(bucket, key, key.__eq__)

    def clear(self) -> None:
        self._purge(*split_url(self.url), lambda _: True)

    def _purge(self, bucket: str, prefix: str, wanted: Callable[[str], bool]) -> None:
        def listed(operation: str, field: str) -> list[dict[str, Any]]:
            try:
                return [at for at in pages(bucket, prefix, operation, field) if wanted(at["Key"])]
            except ClientError as error:
                # These listings are permissions of their own, and some stores have neither.
                if cause_of(error) not in _NOT_OFFERED or field == "Contents":
                    raise
                return []

        with self._client() as s3:
            for upload in listed("list_multipart_uploads", "Uploads"):
                with suppress(s3.exceptions.NoSuchUpload):
                    s3.abort_multipart_upload(
                        Bucket=bucket, Key=upload["Key"], UploadId=upload["UploadId"]
                    )
            found = listed("list_object_versions", "Versions")
            found += listed("list_object_versions", "DeleteMarkers")
            found = found or listed("list_objects_v2", "Contents")
            doomed = ({k: entry[k] for k in ("Key", "VersionId") if k in entry} for entry in found)
            while batch := list(islice(doomed, _KEYS_PER_DELETE)):
                answer = s3.delete_objects(Bucket=bucket, Delete={"Objects": batch, "Quiet": True})
                if errors := answer.get("Errors"):
                    raise UserError(
                        f"s3://{bucket}/{prefix}: holds personal data that cannot be deleted "
                        f"({errors[0]['Code']}). Allow s3:DeleteObject and s3:DeleteObjectVersion."
                    )


Store = Disk | Bucket


def open_store(url: str) -> Store:
    return Bucket(url.rstrip("/")) if url.startswith("s3://") else Disk(Path(url))

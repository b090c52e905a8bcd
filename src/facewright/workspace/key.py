"""The release key, which decides each person's new identity and never enters git or DVC."""

import hashlib
import os
import secrets
from pathlib import Path

from facewright.errors import UserError
from facewright.workspace.layout import Workspace

KEY_VARIABLE = "FACEWRIGHT_RELEASE_KEY"
KEY_FILE_VARIABLE = "FACEWRIGHT_RELEASE_KEY_FILE"
_SHORTEST_KEY = 32


def _own_file(workspace: Workspace) -> Path:
    return workspace.state / "release.key"


def fingerprint(key: bytes) -> str:
    """Name a key without revealing it."""
    return "key-" + hashlib.sha256(b"facewright release key\0" + key).hexdigest()[:16]


def create_key(workspace: Workspace) -> bytes:
    """Make the workspace's key, unless the environment supplies one."""
    file = _own_file(workspace)
    if not (os.environ.get(KEY_VARIABLE) or os.environ.get(KEY_FILE_VARIABLE) or file.exists()):
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(32) + "\n")
    return _read(workspace)[0]


def key_origin(workspace: Workspace) -> str:
    """Name the file or variable that the key comes from."""
    return _read(workspace)[1]


def _read(workspace: Workspace) -> tuple[bytes, str]:
    if text := os.environ.get(KEY_VARIABLE):
        return _long_enough(text.encode().strip(), KEY_VARIABLE), KEY_VARIABLE
    file = Path(os.environ.get(KEY_FILE_VARIABLE) or _own_file(workspace))
    way_out = f"Restore it, or supply it in {KEY_VARIABLE} or {KEY_FILE_VARIABLE}."
    return read_key(file, way_out), str(file)


def read_key(file: Path, way_out: str = "Make one with: openssl rand -hex 32") -> bytes:
    try:
        return _long_enough(file.read_bytes().strip(), str(file))
    except OSError as error:
        raise UserError(
            f"{file}: the release key cannot be read ({error.strerror}). {way_out}"
        ) from error


def _long_enough(key: bytes, origin: str) -> bytes:
    if len(key) < _SHORTEST_KEY:
        raise UserError(
            f"{origin}: a release key needs {_SHORTEST_KEY} characters or more. "
            "Make one with: openssl rand -hex 32"
        )
    return key


def load_key(workspace: Workspace, expected: str) -> bytes:
    """Read the key, which must be the one with the `expected` fingerprint."""
    key, origin = _read(workspace)
    if fingerprint(key) != expected:
        raise UserError(
            f"{origin}: this is release key {fingerprint(key)}, but the workspace uses "
            f"{expected or 'none'}. Supply that key or, to give everybody another new identity, "
            f"set release.key_fingerprint to {fingerprint(key)} in conf/config.yaml."
        )
    return key

"""The secrets from which new identities come."""

import hmac
import secrets
from collections.abc import Iterable

SECRET_BYTES = 32


def keyed_secrets(key: bytes, identities: Iterable[int]) -> list[bytes]:
    """Give each identity's HMAC.

    They owe nothing to the person's looks, so known pairs reveal nothing about other people.
    """
    return [hmac.digest(key, f"target\0{identity}".encode(), "sha256") for identity in identities]


def fresh_secrets(count: int) -> list[bytes]:
    """Draw secrets that nobody can draw again."""
    return [secrets.token_bytes(SECRET_BYTES) for _ in range(count)]

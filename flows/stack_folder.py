"""A stack's folder: its passwords and ports, which are chosen once, and its servers' data."""

import os
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from facewright.errors import UserError
from facewright.files import atomic
from facewright.flows.server import LOOPBACK, free_port

PORTS = {
    "S3": 8333,
    "MLFLOW": 5000,
    "PREFECT": 4200,
    "POSTGRES": 15432,
    "S3_GRPC": 18333,
    "MASTER": 9333,
    "MASTER_GRPC": 19333,
    "VOLUME": 9340,
    "VOLUME_GRPC": 19340,
    "FILER": 9380,
    "FILER_GRPC": 19380,
}
PASSWORDS = (
    *("POSTGRES_PASSWORD", "S3_SECRET", "S3_SIGNING_KEY"),
    *("MLFLOW_PASSWORD", "MLFLOW_SESSION_KEY", "PREFECT_PASSWORD"),
)
USER = "admin"
_VERSION = {"STACK_VERSION": "1"}


def _write_private(target: Path, lines: list[str]) -> None:
    with atomic(target) as partial:
        partial.touch(mode=0o600)
        partial.write_text("".join(f"{line}\n" for line in lines))


def _choose_ports() -> dict[str, str]:
    ports: dict[str, str] = {}
    for name, preferred in PORTS.items():
        port = free_port(preferred)
        while str(port) in ports.values():
            port = free_port(0)
        ports[f"{name}_PORT"] = str(port)
    return ports


@dataclass(frozen=True)
class StackFolder:
    path: Path
    values: dict[str, str]

    @classmethod
    def open(cls, path: Path) -> Self:
        """Read the folder, making it first if it is new or empty."""
        file = path / "stack.env"
        if not file.exists():
            if path.exists() and (not path.is_dir() or any(path.iterdir())):
                raise UserError(f"{path}: holds something other than a stack. Name a new folder.")
            path.mkdir(parents=True, exist_ok=True)
            path.chmod(0o711)  # PostgreSQL may run as another user
            chosen = _VERSION | _choose_ports() | {x: secrets.token_hex(24) for x in PASSWORDS}
            _write_private(file, [f"{name}={value}" for name, value in chosen.items()])
        pairs = (line.partition("=") for line in file.read_text(errors="replace").splitlines())
        values = {name.strip(): value.strip() for name, _, value in pairs}
        wrong = [name for name, version in _VERSION.items() if values.get(name) != version]
        wrong += [name for name in PASSWORDS if not values.get(name)]
        ports_set = {f"{name}_PORT": values.get(f"{name}_PORT", "") for name in PORTS}
        wrong += [
            k for k, port in ports_set.items() if not (port.isdecimal() and 0 < int(port) < 2**16)
        ]
        if wrong:
            raise UserError(f"{file}: {wrong[0]} is missing or wrong. Restore it from a backup.")
        folder = cls(path.resolve(), values)
        _write_private(path / ".gitignore", ["*"])
        exports = [f"export {k}={shlex.quote(v)}" for k, v in folder.client_environment().items()]
        _write_private(folder.client_file, [*exports, "unset AWS_SESSION_TOKEN"])
        return folder

    @property
    def client_file(self) -> Path:
        return self.path / "client.env"

    def port(self, name: str) -> str:
        return self.values[f"{name}_PORT"]

    def url(self, name: str) -> str:
        return f"http://{LOOPBACK}:{self.port(name)}"

    def s3_environment(self) -> dict[str, str]:
        return {
            "AWS_ENDPOINT_URL": self.url("S3"),
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": self.values["S3_SECRET"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": ",".join(
                dict.fromkeys(filter(None, [LOOPBACK, *os.environ.get("no_proxy", "").split(",")]))
            ),
        }

    def client_environment(self) -> dict[str, str]:
        """Give what makes `facewright`, `prefect`, `mlflow` and `aws` use this stack."""
        return self.s3_environment() | {
            "MLFLOW_TRACKING_URI": self.url("MLFLOW"),
            "MLFLOW_TRACKING_USERNAME": USER,
            "MLFLOW_TRACKING_PASSWORD": self.values["MLFLOW_PASSWORD"],
            "PREFECT_API_URL": f"{self.url('PREFECT')}/api",
            "PREFECT_API_AUTH_STRING": f"{USER}:{self.values['PREFECT_PASSWORD']}",
        }

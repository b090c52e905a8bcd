"""Packs: a detector and a recogniser, ready to run, with their fingerprints and licences.

Converters are imported only to fill the cache, so that finding a pack again is quick.
"""

import hashlib
import json
import os
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal

from facewright.errors import UserError
from facewright.files import sha256
from facewright.models.cache import cached
from facewright.models.hub import HubFile, HubUnavailableError, fetch

YUNET = HubFile(
    "opencv/face_detection_yunet",
    "face_detection_yunet_2023mar.onnx",
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
SFACE = HubFile(
    "opencv/face_recognition_sface",
    "face_recognition_sface_2021dec.onnx",
    sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)
BUILT_IN = ("offline", "opencv")
"""The packs that have a name. Any other is a path."""
LICENCE_SUFFIX = ".licence"
"""A text file beside an ONNX recogniser, under the same name, states its terms."""
_DLIB_WEIGHTS = "face_recognition_models/models/dlib_face_recognition_resnet_model_v1.dat"
_RECOGNISER = "recogniser.onnx"
_INSIGHTFACE_TERMS = "non-commercial research only, if these are InsightFace's published weights"


@dataclass(frozen=True)
class Pack:
    """Where a pack's ONNX files are."""

    name: str
    detector_kind: Literal["mtcnn", "scrfd", "yunet"]
    detector: tuple[Path, ...]
    recogniser: Path
    licences: tuple[str, ...]

    @property
    def detector_fingerprint(self) -> str:
        """A hash of the detector's files."""
        return hashlib.sha256("".join(map(sha256, self.detector)).encode()).hexdigest()

    @property
    def recogniser_fingerprint(self) -> str:
        """The SHA-256 of the recogniser's file."""
        return sha256(self.recogniser)


def find_pack(name: str | None) -> Pack:
    """Find `offline`, `opencv`, an InsightFace folder or an ONNX recogniser, ready to run.

    With no name this is `opencv` where the hub gives it, and otherwise `offline`.
    """
    if name == "offline":
        return _with_mtcnn(name, _dlib(), "dlib's face ResNet: public domain (CC0-1.0)")
    if name is not None and name != "opencv":
        if name.startswith("models:"):
            raise UserError(
                f"{name}: the library does not read MLflow's registry. Pass it the file that "
                "facewright.workspace.registered.local_pack gives for this address."
            )
        path = Path(name).expanduser().absolute()
        if path.is_dir():
            return _insightface(path)
        return _with_mtcnn(str(path), _own(path), f"{path.name}: {_terms(path)}")
    try:
        return _opencv()
    except HubUnavailableError as error:
        if name:
            raise
        print(f"Using the offline models: {error.cause}.", file=sys.stderr)
        return find_pack("offline")


def installed(package: str, file: str) -> tuple[Path, str]:
    """Locate a package's file and version. Importing these packages would fail."""
    try:
        found = metadata.distribution(package)
    except metadata.PackageNotFoundError:
        raise UserError(
            f"The offline models need the package {package}. Install it: pip install {package}"
        ) from None
    return Path(str(found.locate_file(file))), found.version


def _with_mtcnn(name: str, recogniser: Path, licence: str) -> Pack:
    weights, version = installed("mtcnn", "mtcnn/assets/weights")
    files = ("pnet.onnx", "rnet.onnx", "onet.onnx")

    def build(folder: Path) -> None:
        from facewright.models.convert_mtcnn import patch_network, proposal_network

        networks = (
            proposal_network(weights / "pnet.lz4"),
            patch_network(weights / "rnet.lz4", 24),
            patch_network(weights / "onet.lz4", 48),
        )
        for file, network in zip(files, networks, strict=True):
            (folder / file).write_bytes(network.SerializeToString())

    folder = cached("mtcnn", version, build)
    detector = tuple(folder / file for file in files)
    return Pack(name, "mtcnn", detector, recogniser, ("MTCNN: MIT", licence))


def _dlib() -> Path:
    weights, version = installed("face-recognition-models", _DLIB_WEIGHTS)

    def build(folder: Path) -> None:
        from facewright.models.convert_dlib import dlib_recogniser

        (folder / _RECOGNISER).write_bytes(dlib_recogniser(weights).SerializeToString())

    return cached("dlib", version, build) / _RECOGNISER


def _opencv() -> Pack:
    yunet, sface = fetch(YUNET), fetch(SFACE)

    def build(folder: Path) -> None:
        from facewright.models.convert_onnx import with_any_image_size

        (folder / "yunet.onnx").write_bytes(with_any_image_size(yunet).SerializeToString())

    detector = cached("yunet", sha256(yunet), build) / "yunet.onnx"
    recogniser = _conventional(sface, takes_pixels=True)
    return Pack("opencv", "yunet", (detector,), recogniser, ("YuNet: MIT", "SFace: Apache-2.0"))


def _insightface(folder: Path) -> Pack:
    # antelopev2.zip unpacks into a folder inside the pack's own.
    files = sorted(folder.glob("[!.]*.onnx")) or sorted(folder.glob("*/[!.]*.onnx"))
    for manifest in {file.with_name("manifest.json") for file in files}:
        if manifest.is_file() and b'"manifest_version"' in manifest.read_bytes():
            raise UserError(
                f"{manifest}: may give the models a preprocessing of their own, which Facewright "
                "does not read. If they have InsightFace's usual one, copy the detector and the "
                "recogniser to a folder without this file."
            )
    if broken := [file for file in files if not os.access(file, os.R_OK) or not file.is_file()]:
        raise UserError(f"{broken[0]}: cannot be read. Make it a readable file, or remove it.")

    def build(entry: Path) -> None:
        from facewright.models.insightface import choose_models

        (entry / "chosen.json").write_text(json.dumps(list(map(str, choose_models(folder, files)))))

    # Hashing would read hundreds of megabytes of models that are never run.
    stamps = [(str(file), file.stat().st_size, file.stat().st_ctime_ns) for file in files]
    chosen = cached("insightface", json.dumps([str(folder), stamps]), build) / "chosen.json"
    detector, recogniser = map(Path, json.loads(chosen.read_bytes()))
    licences = tuple(f"{file.name}: {_INSIGHTFACE_TERMS}" for file in (detector, recogniser))
    parts = (detector, *filter(Path.exists, _sidecars(detector)))
    return Pack(str(folder), "scrfd", parts, _conventional(recogniser, None), licences)


def _sidecars(path: Path) -> list[Path]:
    """Give the names under which exporters put large weights beside the graph."""
    return [path.with_name(path.name + ending) for ending in (".data", "_data")]


def _terms(model: Path) -> str:
    file = model.with_suffix(LICENCE_SUFFIX)
    stated = file.read_text("utf-8-sig", "replace") if file.is_file() else ""
    return " ".join(stated.split()) or "licence not known to Facewright"


def _own(path: Path) -> Path:
    if not path.is_file():
        raise UserError(
            f"{path}: no such model pack or file. "
            "Give offline, opencv, an InsightFace pack's folder, or an ONNX recogniser."
        )
    return _conventional(path, takes_pixels=None)


def _conventional(path: Path, takes_pixels: bool | None) -> Path:
    """Give `path` if it follows the recogniser convention, or else a converted copy."""
    sidecars = _sidecars(path)
    try:
        hashes = [sha256(file) for file in (path, *sidecars) if file.exists()]
    except OSError as error:
        raise UserError(f"{error.filename}: {error.strerror}. Make it readable.") from error

    def build(folder: Path) -> None:
        from facewright.models.convert_onnx import conventional_recogniser

        if converted := conventional_recogniser(path, sidecars, takes_pixels):
            (folder / _RECOGNISER).write_bytes(converted.SerializeToString())
        else:
            (folder / "used-as-is").touch()

    folder = cached("recogniser", f"{hashes} {takes_pixels}", build)
    return path if (folder / "used-as-is").exists() else folder / _RECOGNISER

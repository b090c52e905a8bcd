"""Picks the detector and the recogniser out of an InsightFace pack, by inputs and outputs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from facewright.arrays import CROP_SIZE
from facewright.errors import UserError
from facewright.models.graph import declared_sizes, stored_tensors
from facewright.models.pyramid import Pyramid
from facewright.models.runtime import RUNTIME_ERRORS
from facewright.models.scrfd import LAYOUTS, Scrfd

_DETECTOR, _BOXES_ONLY, _RECOGNISER = "SCRFD detector", "boxes only", "recogniser"
_OUTPUTS_WITHOUT_LANDMARKS = (6, 10)
_LANDMARK_MODELS_SIDE = 192


def _role(file: Path) -> str | None:
    """Say what a model is for. Landmark, age and face-swap models are for nothing here."""
    try:
        graph = onnx.load(file, format="protobuf", load_external_data=False).graph
    except DecodeError:
        raise UserError(
            f"{file}: not an ONNX file, or cut short. Download the pack again, or remove the file."
        ) from None
    stored = stored_tensors(graph)
    inputs = [declared_sizes(value) for value in graph.input if value.name not in stored]
    match inputs, [declared_sizes(value) for value in graph.output]:
        case [[_, 3, _, _]], outputs if len(outputs) in LAYOUTS:
            return _DETECTOR
        case [[_, 3, _, _]], outputs if len(outputs) in _OUTPUTS_WITHOUT_LANDMARKS:
            return _BOXES_ONLY
        case [[_, 3, height, width]], [[_, _]] if height == width != _LANDMARK_MODELS_SIDE:
            return _RECOGNISER if height >= CROP_SIZE else None
    return None


def _the_one(role: str, folder: Path, roles: dict[Path, str | None]) -> Path:
    def names(wanted: str) -> list[str]:
        return [str(file.relative_to(folder)) for file in roles if roles[file] == wanted]

    if len(found := names(role)) == 1:
        return folder / found[0]
    if found:
        raise UserError(
            f"{folder}: holds more than one {role}: {', '.join(found)}. "
            "Give a folder with exactly one."
        )
    if role == _DETECTOR and names(_BOXES_ONLY):
        raise UserError(
            f"{folder / names(_BOXES_ONLY)[0]}: finds no landmarks, so faces cannot be aligned. "
            "Use an SCRFD model with keypoints, such as scrfd_10g_bnkps."
        )
    raise UserError(
        f"{folder}: holds no {role}. Give an unpacked InsightFace pack such as buffalo_l, "
        "or the file of an ONNX recogniser."
    )


def choose_models(folder: Path, files: Sequence[Path]) -> tuple[Path, Path]:
    """Give the one detector among a folder's ONNX files, having run it, and the one recogniser."""
    roles = {file: _role(file) for file in files}
    detector, recogniser = (_the_one(role, folder, roles) for role in (_DETECTOR, _RECOGNISER))
    try:
        next(Scrfd(detector, threads=1).search(Pyramid(np.zeros((8, 8, 3), np.uint8))))
    except (*RUNTIME_ERRORS, ValueError) as error:
        raise UserError(
            f"{detector}: cannot be run as an SCRFD detector: {str(error).strip()}. Its outputs "
            "must be each stride's scores, then their boxes, then their landmarks."
        ) from error
    return detector, recogniser

"""Trained networks as single ONNX files, checked against torch."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from facewright.files import atomic
from facewright.models.convert_torch import check_onnx, recogniser_to_onnx, to_onnx
from facewright.models.gradients import OnnxModule


def export_onnx(network: nn.Module, examples: Mapping[str, Tensor], output: str, out: Path) -> None:
    """Write what `to_onnx` gives."""
    with atomic(out) as partial:
        partial.write_bytes(to_onnx(network, examples, output).SerializeToString())


def export_recogniser(backbone: nn.Module, faces: Tensor, out: Path) -> None:
    """Write a backbone, checked on two or more `faces`. A fine-tuned teacher keeps its graph."""
    with atomic(out) as partial:
        if isinstance(backbone, OnnxModule):
            backbone.save_onnx(partial)
            check_onnx(backbone.cpu(), [faces], partial)
        else:
            partial.write_bytes(recogniser_to_onnx(backbone, faces).SerializeToString())

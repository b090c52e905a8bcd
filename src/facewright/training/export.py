"""Networks as single ONNX files, checked against torch."""

import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from facewright.files import atomic
from facewright.models.runtime import open_session

_OPSET = 17
_TOLERANCE = 1e-3


def check_onnx(network: nn.Module, examples: list[Tensor], file: Path) -> None:
    """Raise unless ONNX Runtime gets from `file` what `network`, on the CPU, computes."""
    session = open_session(file)
    feeds = zip(session.get_inputs(), examples, strict=True)
    [actual] = session.run(None, {spec.name: example.numpy() for spec, example in feeds})
    with torch.no_grad():
        expected = network(*examples).numpy()
    error, size = np.abs(actual - expected).max(), np.abs(expected).max()
    if not error <= _TOLERANCE * size:
        raise RuntimeError(f"ONNX differs from torch by {error:.3g}, in outputs up to {size:.3g}")


def export_onnx(network: nn.Module, examples: Mapping[str, Tensor], output: str, out: Path) -> None:
    """Write a network with one output, for any batch size, and leave it on the CPU in eval mode.

    `examples` names the arguments of `forward` in order, each a batch of two or more.
    """
    network.cpu().eval()
    batch = [example.detach().cpu() for example in examples.values()]
    with atomic(out) as partial, warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes nine seconds to start and
        # writes stack traces into the file.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            network,
            tuple(example[:1] for example in batch),
            partial,
            input_names=list(examples),
            output_names=[output],
            dynamic_axes={name: {0: "batch"} for name in [*examples, output]},
            opset_version=_OPSET,
            dynamo=False,
        )
        check_onnx(network, batch, partial)

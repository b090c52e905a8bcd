"""Turns torch networks into ONNX graphs for any batch size, checked against torch."""

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from facewright.device import on_device
from facewright.models.runtime import open_session

_OPSET = 18
_TOLERANCE = 1e-3
PREPROCESSING = {
    "input": "(n, 3, 112, 112) float32 RGB, aligned to the ArcFace template",
    "input_mean": "127.5",
    "input_std": "127.5",
    "output": "(n, dim), to be compared by cosine",
}
"""The convention of `embed.py`, which a recogniser carries as metadata."""


def check_onnx(network: nn.Module, examples: list[Tensor], model: Path | bytes) -> None:
    """Raise unless ONNX Runtime gets from `model` what `network`, on the CPU, computes."""
    with on_device("cpu"):
        session = open_session(model)
    feeds = zip(session.get_inputs(), examples, strict=True)
    [actual] = session.run(None, {spec.name: example.numpy() for spec, example in feeds})
    with torch.no_grad():
        expected = network(*examples).numpy()
    error, size = np.abs(actual - expected).max(), np.abs(expected).max()
    if not error <= _TOLERANCE * size:
        raise RuntimeError(f"ONNX differs from torch by {error:.3g}, in outputs up to {size:.3g}")


def _strip(model: onnx.ModelProto) -> None:
    """Remove the exporter's notes, which hold stack traces with this machine's paths."""
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    # The insightface package feeds raw pixels to a graph with early nodes named Sub and Mul.
    for node in graph.node:
        node.ClearField("name")


def to_onnx(network: nn.Module, examples: Mapping[str, Tensor], output: str) -> onnx.ModelProto:
    """Convert a network with one output, and leave it on the CPU in eval mode.

    `examples` names the arguments of `forward` in order, each a batch of two or more.
    """
    # A trace in channels-last layout has needless copies, and can pin the batch size.
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    batch = [example.detach().cpu().contiguous() for example in examples.values()]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # or it asks for torchvision
    with warnings.catch_warnings(action="ignore"):  # about torch's own internals
        program = torch.onnx.export(
            network,
            tuple(example[:2] for example in batch),
            input_names=list(examples),
            output_names=[output],
            dynamic_shapes=[{0: "batch"}] * len(batch),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    model: onnx.ModelProto = program.model_proto
    _strip(model)
    # Another size than the traced one shows that the batch is free.
    check_onnx(network, [torch.cat([x, x[:1]]) for x in batch], model.SerializeToString())
    return model


def recogniser_to_onnx(backbone: nn.Module, faces: Tensor) -> onnx.ModelProto:
    """Convert a backbone, checked on two or more `faces`, and say what input it takes."""
    model = to_onnx(backbone, {"faces": faces}, "embeddings")
    onnx.helper.set_model_props(model, PREPROCESSING)
    return model

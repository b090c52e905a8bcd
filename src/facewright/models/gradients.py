"""Runs an ONNX recogniser in torch, so that it can be fine-tuned or guide a generator."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from facewright.device import on_device
from facewright.errors import UserError
from facewright.files import atomic
from facewright.models.embed import Recogniser
from facewright.models.graph import noise_faces, stored_tensors
from facewright.models.operators import OPERATORS

# The inputs of each operator that hold learned values. Any other stored value is fixed.
_LEARNED_INPUTS = {
    "Conv": (1, 2),
    "Gemm": (1, 2),
    "MatMul": (1,),
    "PRelu": (1,),
    "LayerNormalization": (1, 2),
    "BatchNormalization": (1, 2),
}
_TOLERANCE = 1e-3
_MOST_ACTIVATIONS = 2**27
"""Values kept at once for a backward pass on the CPU: 512 MB in float32."""


class _Step(NamedTuple):
    kind: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    last_use_of: list[str]


def _attributes(node: onnx.NodeProto) -> dict[str, Any]:
    values = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}


def _learned(graph: onnx.GraphProto) -> set[str]:
    """Name the initializers that serve only as weights. Exporters merge tensors that are equal."""
    weights, others = set[str](), set[str]()
    for node in graph.node:
        for index, name in enumerate(node.input):
            (weights if index in _LEARNED_INPUTS.get(node.op_type, ()) else others).add(name)
    return {tensor.name for tensor in graph.initializer} & weights - others


class OnnxModule(nn.Module):
    """An ONNX graph as a module: (n, 3, 112, 112) faces to (n, dim) float32 vectors."""

    def __init__(self, model: onnx.ModelProto, dim: int) -> None:
        super().__init__()
        self.dim = dim
        graph = model.graph
        nodes = [node for node in graph.node if node.op_type != "Constant"]
        learned = _learned(graph)
        stored = {
            name: torch.tensor(numpy_helper.to_array(tensor))
            for name, tensor in stored_tensors(graph).items()
        }
        # ONNX names may hold dots, which torch's may not.
        self._attribute_of = {name: f"value_{index}" for index, name in enumerate(stored)}
        for name, value in stored.items():
            if name in learned:
                self.register_parameter(self._attribute_of[name], nn.Parameter(value))
            else:
                self.register_buffer(self._attribute_of[name], value, persistent=False)
        self._input = next(entry.name for entry in graph.input if entry.name not in stored)
        self._output = graph.output[0].name
        last_use = {name: index for index, node in enumerate(nodes) for name in node.input}
        self._steps = [
            _Step(
                node.op_type,
                list(node.input),
                node.output[0],
                _attributes(node),
                [name for name in {*node.input} - {"", self._output} if last_use[name] == index],
            )
            for index, node in enumerate(nodes)
        ]
        self._learned = learned
        self._model = model.SerializeToString()
        self._activations_per_face = 1

    def forward(self, faces: Tensor) -> Tensor:
        """Apply the graph. A batch too large to keep is computed again, in parts, going back."""
        at_once = max(_MOST_ACTIVATIONS // self._activations_per_face, 1)
        if len(faces) <= at_once or not faces.is_cpu:
            return self._run(faces)
        # Batch norm is frozen, so no face depends on another.
        parts = torch.split(faces, at_once)
        return torch.cat([checkpoint(self._run, part, use_reentrant=False) for part in parts])

    def _run(self, faces: Tensor) -> Tensor:
        values = {name: getattr(self, held) for name, held in self._attribute_of.items()}
        values |= {"": None, self._input: faces}
        activations = 0
        for step in self._steps:
            inputs = [values[name] for name in step.inputs]
            values[step.output] = OPERATORS[step.kind](*inputs, **step.attributes)
            activations += values[step.output].numel()
            for name in step.last_use_of:
                del values[name]
        # The first call, which `to_torch` makes, measures the graph.
        if self._activations_per_face == 1:
            self._activations_per_face = activations // len(faces)
        output: Tensor = values[self._output]
        return output.float()

    def save_onnx(self, path: Path) -> None:
        """Write the graph with the current weights."""
        model = onnx.load_from_string(self._model)
        for tensor in model.graph.initializer:
            if tensor.name in self._learned:
                value = getattr(self, self._attribute_of[tensor.name]).detach().float().cpu()
                tensor.CopyFrom(numpy_helper.from_array(value.numpy(), tensor.name))
        with atomic(path) as partial:
            partial.write_bytes(model.SerializeToString())


def to_torch(path: Path) -> OnnxModule:
    """Load a recogniser with gradients, and check that it computes what ONNX Runtime does."""

    def refusal(cause: str) -> UserError:
        return UserError(
            f"{path}: cannot be fine-tuned or guide a generator: {cause}. "
            "It can still embed faces; to train, use another recogniser."
        )

    with on_device("cpu"):
        reference, model = Recogniser(path), onnx.load(path)
    if unknown := {node.op_type for node in model.graph.node} - {"Constant", *OPERATORS}:
        raise refusal(f"these ONNX operators are not supported: {', '.join(sorted(unknown))}")
    module = OnnxModule(model, reference.dim)
    faces = noise_faces(2)
    expected = reference.run(faces)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            actual = module(torch.from_numpy(faces)).numpy()
    except (RuntimeError, TypeError, ValueError, KeyError) as error:
        raise refusal(f"it uses an operator in a way that is not supported ({error})") from error
    gap = np.abs(actual - expected).max() / np.abs(expected).max()
    if not gap <= _TOLERANCE:
        raise refusal(f"its output in torch differs from ONNX Runtime's by {gap:.2%}")
    return module

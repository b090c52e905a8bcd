"""Brings outside models to the interfaces that Facewright runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import numpy_helper
from onnx.external_data_helper import load_external_data_for_model

from facewright.arrays import CROP_SIZE
from facewright.device import on_device
from facewright.errors import UserError
from facewright.models.graph import (
    Graph,
    declared_sizes,
    float_tensor,
    noise_faces,
    resampling_matrix,
    stored_tensors,
)
from facewright.models.runtime import RUNTIME_ERRORS, open_session

_PREFIX = "facewright_"
_TORCH_FILE_STARTS = (b"PK", b"\x80\x02")
"""A zip archive, or the older pickle."""


def _refusal(path: Path, cause: str) -> UserError:
    return UserError(
        f"{path}: is not a face recogniser that Facewright can run: {cause}. Give an ONNX model "
        "whose one input is float32 RGB faces, such as (n, 3, 112, 112), and whose output is "
        "(n, dim)."
    )


def _shown(sizes: Sequence[int]) -> str:
    return f"({', '.join(str(size or 'n') for size in sizes)})"


def _loosen(model: onnx.ModelProto) -> None:
    """Drop what pins a graph to one input size, or stops its weights from being folded."""
    stored = stored_tensors(model.graph)
    inputs = [value for value in model.graph.input if value.name not in stored]
    del model.graph.input[:], model.graph.value_info[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)  # before 4, weights had to be inputs as well


def with_any_image_size(path: Path) -> onnx.ModelProto:
    """Let a fully convolutional detector, exported for one image size, take any."""
    model = onnx.load(path)
    _loosen(model)
    (image,) = model.graph.input
    image.CopyFrom(float_tensor(image.name, [1, 3, "height", "width"]))
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def _normalises_pixels(graph: onnx.GraphProto, name: str) -> bool:
    """Say whether a graph starts by scaling values from 0 to 255 down, as MXNet's do."""
    stored = stored_tensors(graph)
    for node in graph.node:
        if name not in node.input:
            continue
        if node.op_type in ("Identity", "Transpose", "Cast"):
            name = node.output[0]
            continue
        operands = [numpy_helper.to_array(stored[i]) for i in node.input if i in stored]
        sizes = [float(np.abs(operand).mean()) for operand in operands]
        match node.op_type, sizes:
            case ("Sub" | "Add" | "Div", [size]) | ("BatchNormalization", [_, _, size, _]):
                return size > 10
            case "Mul", [size]:
                return size < 0.1
        break
    return False


def _free_batch(graph: onnx.GraphProto, batch: int, prelude: Graph) -> None:
    """Make each Reshape that spells out the fixed batch size copy it from its input instead."""
    stored = stored_tensors(graph)
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1] in stored:
            shape = numpy_helper.to_array(stored[node.input[1]]).tolist()
            if shape[:1] == [batch]:
                node.input[1] = prelude.constant([0, *shape[1:]], np.int64)
                del node.attribute[:]  # `allowzero` would make that 0 a size


def _prepare(prelude: Graph, x: str, sizes: Sequence[int], takes_pixels: bool) -> str:
    """Add whatever turns the conventional input `x` into a model's own, of shape `sizes`."""
    height, width = (size or CROP_SIZE for size in (sizes[2:] if sizes[1] == 3 else sizes[1:3]))
    if takes_pixels:
        half_range = prelude.constant(127.5)
        x = prelude.op("Add", prelude.op("Mul", x, half_range), half_range)
    if (height, width) != (CROP_SIZE, CROP_SIZE):
        # A narrower input, such as SphereFace's 112x96, is the middle of the same crop.
        scale = height / CROP_SIZE
        rows, columns = (
            resampling_matrix(CROP_SIZE, side, scale, (side - 1 - scale * (CROP_SIZE - 1)) / 2)
            for side in (height, width)
        )
        x = prelude.resample(x, rows, columns)
    return x if sizes[1] == 3 else prelude.op("Transpose", x, perm=[0, 2, 3, 1])


def _load(path: Path, sidecars: Sequence[Path]) -> tuple[onnx.ModelProto, bool]:
    """Read a model, and say whether its weights were in a file of their own."""
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise _refusal(path, "it is not an ONNX file, or is cut short") from None
    entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
    places = {path.parent / entry.value for entry in entries if entry.key == "location"}
    if others := places - set(filter(Path.exists, sidecars)):
        raise UserError(
            f"{path}: keeps its weights in {min(others).name}, which is missing or is not named "
            f"{sidecars[0].name}. Export the model as one file."
        )
    load_external_data_for_model(model, str(path.parent))
    return model, bool(places)


def _from_checkpoint(path: Path) -> onnx.ModelProto:
    import torch

    from facewright.models.arcface_torch import load_arcface_torch
    from facewright.models.convert_torch import recogniser_to_onnx

    return recogniser_to_onnx(load_arcface_torch(path), torch.from_numpy(noise_faces(2)))


def conventional_recogniser(
    path: Path, sidecars: Sequence[Path], takes_pixels: bool | None
) -> onnx.ModelProto | None:
    """Convert a recogniser to the convention of `embed.py`, or give None if it follows it.

    It is an ONNX file or an arcface_torch checkpoint.
    `takes_pixels` says that its input runs from 0 to 255. With None, the graph decides.
    """
    with path.open("rb") as file:
        if file.read(2) in _TORCH_FILE_STARTS:
            return _from_checkpoint(path)
    model, was_split = _load(path, sidecars)
    _loosen(model)
    graph = model.graph
    if len(graph.input) != 1 or len(graph.output) not in (1, 2):  # AdaFace adds the vector's norm
        raise _refusal(path, f"it has {len(graph.input)} inputs and {len(graph.output)} outputs")
    name, sizes = graph.input[0].name, declared_sizes(graph.input[0])
    if len(sizes) != 4 or 3 not in (sizes[1], sizes[3]):
        raise _refusal(path, f"its input has shape {_shown(sizes)}")
    output_sizes = declared_sizes(graph.output[0])
    if sum(size != 1 for size in output_sizes[1:]) > 1:
        raise _refusal(path, f"its output has shape {_shown(output_sizes)}")
    if takes_pixels is None:
        takes_pixels = _normalises_pixels(graph, name)

    prelude, faces = Graph(_PREFIX), f"{_PREFIX}faces"
    x = _prepare(prelude, faces, sizes, takes_pixels)
    if x == faces and not sizes[0] and len(output_sizes) == 2 and not was_split:
        _check(path, model)
        return None

    prelude.op("Identity", x, output=name)
    if sizes[0]:
        _free_batch(graph, sizes[0], prelude)
    flatten = onnx.helper.make_node("Flatten", [graph.output[0].name], [f"{_PREFIX}embeddings"])
    nodes = [*prelude.nodes, *graph.node, flatten]
    del graph.node[:], graph.output[:]
    graph.node.extend(nodes)
    graph.input[0].CopyFrom(float_tensor(faces, ["n", 3, CROP_SIZE, CROP_SIZE]))
    graph.output.append(float_tensor(flatten.output[0], ["n", "dim"]))
    _check(path, model)
    return model


def _check(path: Path, model: onnx.ModelProto) -> None:
    """Run a model on a batch of faces, and on one of them alone."""
    faces = noise_faces(3)
    try:
        with on_device("cpu"):
            session = open_session(model.SerializeToString())
        name = model.graph.input[0].name
        together, alone = (session.run(None, {name: batch})[0] for batch in (faces, faces[-1:]))
    except RUNTIME_ERRORS as error:
        raise _refusal(path, f"ONNX Runtime says: {str(error).strip()}") from error
    if len(together) != len(faces) or together.shape[1] < 2:
        raise _refusal(path, f"{len(faces)} faces gave an output of shape {together.shape}")
    if not np.isfinite(together).all() or not together.any():
        raise _refusal(path, "its output is zero or not finite")
    if np.abs(together[-1] - alone[0]).max() > 1e-2 * np.abs(alone).max():
        raise _refusal(path, "a face's vector depends on the rest of its batch (training mode?)")

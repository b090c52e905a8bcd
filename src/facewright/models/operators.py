"""The ONNX operators that recognisers are made of, in torch.

Each takes a node's inputs in order (None for one left out), and its attributes by name.
"""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from onnx import TensorProto, numpy_helper
from torch import Tensor

from facewright.models.networks.prelu import prelu

Ints = Sequence[int]
_TYPES: dict[int, torch.dtype] = {TensorProto.FLOAT: torch.float32, TensorProto.INT64: torch.int64}


def _ints(values: Tensor | Ints) -> list[int]:
    """Read integers that older opsets give as an attribute, and newer ones as an input."""
    return values.tolist() if isinstance(values, Tensor) else list(values)


def _pad(
    x: Tensor, pads: Tensor | Ints, value: Tensor | float | None = None, mode: str = "constant"
) -> Tensor:
    if mode != "constant":
        raise NotImplementedError(f"padding mode {mode}")
    amounts = _ints(pads)
    pairs = zip(amounts[: len(amounts) // 2], amounts[len(amounts) // 2 :], strict=True)
    last_first = [amount for pair in reversed(list(pairs)) for amount in pair]
    return F.pad(x, last_first, value=0.0 if value is None else float(value))


def _window_padding(
    x: Tensor, kernel: Ints, strides: Ints, pads: Ints, auto_pad: str, fill: float
) -> tuple[Tensor, list[int]]:
    """Give the even padding that torch applies itself, having applied any other to `x`."""
    if auto_pad.startswith("SAME"):
        sides = zip(x.shape[2:], kernel, strides, strict=True)
        totals = [max(size - 1 - (side - 1) % stride, 0) for side, size, stride in sides]
        less, more = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
        pads = less + more if auto_pad == "SAME_UPPER" else more + less
    if list(pads[:2]) == list(pads[2:]):
        return x, list(pads[:2])
    return _pad(x, pads, fill), [0, 0]


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    strides: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    dilations: Ints = (1, 1),
    group: int = 1,
    auto_pad: str = "NOTSET",
    **_: Any,
) -> Tensor:
    kernel = [(size - 1) * gap + 1 for size, gap in zip(weight.shape[2:], dilations, strict=True)]
    x, padding = _window_padding(x, kernel, strides, pads, auto_pad, 0.0)
    return F.conv2d(x, weight, bias, strides, padding, dilations, group)


def _pool(pool: Callable[..., Tensor], fill: float) -> Callable[..., Tensor]:
    def apply(
        x: Tensor,
        kernel_shape: Ints,
        strides: Ints = (1, 1),
        pads: Ints = (0, 0, 0, 0),
        ceil_mode: int = 0,
        auto_pad: str = "NOTSET",
        count_include_pad: int = 0,
        **_: Any,
    ) -> Tensor:
        x, padding = _window_padding(x, kernel_shape, strides, pads, auto_pad, fill)
        counting = {"count_include_pad": bool(count_include_pad)} if pool is F.avg_pool2d else {}
        return pool(x, kernel_shape, strides, padding, ceil_mode=bool(ceil_mode), **counting)

    return apply


def _batch_norm(
    x: Tensor,
    gain: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    **_: Any,
) -> Tensor:
    # The stored statistics hold in training too: small fine-tuning batches would spoil them.
    return F.batch_norm(x, mean, variance, gain, bias, training=False, eps=epsilon)


def _layer_norm(
    x: Tensor,
    gain: Tensor,
    bias: Tensor | None = None,
    axis: int = -1,
    epsilon: float = 1e-5,
    **_: Any,
) -> Tensor:
    return F.layer_norm(x, x.shape[axis:], gain, bias, epsilon)


def _gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **options: float) -> Tensor:
    product = (a.T if options.get("transA") else a) @ (b.T if options.get("transB") else b)
    product = product * options.get("alpha", 1.0)
    return product if c is None else product + c * options.get("beta", 1.0)


def _clip(
    x: Tensor, low: Tensor | None = None, high: Tensor | None = None, **ends: float
) -> Tensor:
    return x.clamp(
        ends.get("min", -torch.inf) if low is None else float(low),
        ends.get("max", torch.inf) if high is None else float(high),
    )


def _reshape(x: Tensor, shape: Tensor, allowzero: int = 0) -> Tensor:
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(_ints(shape))])


def _reduce(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def apply(x: Tensor, axes: Tensor | Ints, keepdims: int = 1, **_: Any) -> Tensor:
        return reduce(x, dim=_ints(axes), keepdim=bool(keepdims))

    return apply


def _unsqueeze(x: Tensor, axes: Tensor | Ints) -> Tensor:
    rank = x.dim() + len(axes)
    for axis in sorted(axis % rank for axis in _ints(axes)):
        x = x.unsqueeze(axis)
    return x


def _gather(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return x[(slice(None),) * (axis % x.dim()) + (indices,)]


def _slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None
) -> Tensor:
    for index, (start, end) in enumerate(zip(_ints(starts), _ints(ends), strict=True)):
        axis = index if axes is None else int(axes[index])
        span = slice(start, end, 1 if steps is None else int(steps[index]))
        # Indexing by position, since a slice in torch cannot run backwards.
        x = x.index_select(axis, torch.arange(*span.indices(x.shape[axis]), device=x.device))
    return x


def _filled(shape: Tensor, value: TensorProto | None = None) -> Tensor:
    fill = torch.zeros(1) if value is None else torch.tensor(numpy_helper.to_array(value))
    return fill.to(shape.device).expand(_ints(shape))


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": _pool(F.avg_pool2d, 0.0),
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, to, **_: x.to(_TYPES[to]),
    "Clip": _clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "ConstantOfShape": _filled,
    "Conv": _conv,
    "Div": _divide,
    "Dropout": lambda x, *_, **__: x,
    "Erf": torch.erf,
    "Expand": lambda x, shape: x * x.new_ones(_ints(shape)),
    "Flatten": lambda x, axis=1: x.reshape(prod(x.shape[:axis]), -1),
    "Gather": _gather,
    "Gemm": _gemm,
    "Gelu": lambda x, approximate="none": F.gelu(x, approximate=approximate),
    "GlobalAveragePool": lambda x: F.adaptive_avg_pool2d(x, 1),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": _pool(F.max_pool2d, -torch.inf),
    "Mul": torch.mul,
    "Pad": _pad,
    "Pow": torch.pow,
    "PRelu": lambda x, slope: prelu(x, slope.flatten()),
    "ReduceL2": _reduce(torch.linalg.vector_norm),
    "ReduceMean": _reduce(torch.mean),
    "Relu": F.relu,
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end], device=x.device),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(_ints(axes)),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": _unsqueeze,
}

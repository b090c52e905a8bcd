"""ONNX Runtime sessions."""

import io
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as _native

from facewright.device import CUDA_PROVIDER, USE_THE_CPU, chosen_device, gpus_for, mention_idle_gpu
from facewright.errors import UserError
from facewright.parallel import worker_number

RUNTIME_ERRORS = (
    _native.Fail,
    _native.InvalidArgument,
    _native.InvalidGraph,
    _native.InvalidProtobuf,
    _native.NoSuchFile,
    _native.NotImplemented,
    _native.RuntimeException,
)
"""What ONNX Runtime raises for a model that it cannot load or run. They share no base class."""

_CUDA_OPTIONS = {
    # The default keeps 10 bits of each factor, which moves scores across thresholds.
    "use_tf32": "0",
    # The default searches at length for each new input shape, and a detector's keep changing.
    "cudnn_conv_algo_search": "HEURISTIC",
    # Several workers share a GPU, and by default each would double its memory as it grows.
    "arena_extend_strategy": "kSameAsRequested",
}


def open_session(model: Path | bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """Load a model on this process's GPU, or to run on this many CPU threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised, and need not be printed as well
    if gpus := gpus_for("onnxruntime"):
        return _on_gpu(model, options, worker_number() % gpus)
    if chosen_device() == "auto" and not worker_number():
        mention_idle_gpu()
    return _on_cpu(model, options)


def is_on_gpu(session: onnxruntime.InferenceSession) -> bool:
    return CUDA_PROVIDER in session.get_providers()


def _on_cpu(
    model: Path | bytes, options: onnxruntime.SessionOptions
) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@cache
def _load_cuda_libraries() -> str:
    """Load CUDA and cuDNN from NVIDIA's wheels, and give the first complaint, if any."""
    with redirect_stdout(io.StringIO()) as printed:
        onnxruntime.preload_dlls()
    return printed.getvalue().partition("\n")[0]


def _on_gpu(
    model: Path | bytes, options: onnxruntime.SessionOptions, gpu: int
) -> onnxruntime.InferenceSession:
    """Close the three ways in which ONNX Runtime would move to the CPU and carry on.

    `enable_fallback` covers an error in loading and one in a run. Where a library is missing there
    is no error, and only the session's providers tell.
    """
    cause = _load_cuda_libraries() or "its CUDA provider did not load"
    providers = [(CUDA_PROVIDER, {"device_id": str(gpu), **_CUDA_OPTIONS})]
    try:
        session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=False)
    except (RuntimeError, _native.EPFail, *RUNTIME_ERRORS) as error:
        _on_cpu(model, options)  # raises if the fault is the model's
        cause = " ".join(str(error).split())
    else:
        if is_on_gpu(session):
            return session
    raise UserError(
        f"ONNX Runtime cannot use GPU {gpu}: {cause}. It needs `pip install "
        "'onnxruntime-gpu[cuda,cudnn]'`, a driver for that CUDA version, and free GPU memory, of "
        f"which fewer workers take less. {USE_THE_CPU}"
    )

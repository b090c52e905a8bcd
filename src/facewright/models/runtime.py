"""ONNX Runtime sessions."""

from pathlib import Path

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as _native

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


def open_session(model: Path | bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    """Load a model to run on this many CPU threads."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # errors are raised, and need not be printed as well
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

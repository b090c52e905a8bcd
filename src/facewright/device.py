"""Whether this process runs models and large comparisons on the CPU or on NVIDIA GPUs.

The choice is an environment variable, so that workers inherit it. Asking about GPUs starts their
driver, after which a fork cannot use them: nothing here may be called while a module is imported.
"""

import ctypes
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, cast, get_args

from facewright.errors import UserError

DeviceChoice = Literal["auto", "cpu", "cuda"]
Library = Literal["onnxruntime", "torch"]

DEVICE_VARIABLE = "FACEWRIGHT_DEVICE"
CUDA_PROVIDER = "CUDAExecutionProvider"
USE_THE_CPU = "To use the CPU, run `facewright --device cpu ...`."
_TORCH_CUDA = "libtorch_cuda.so"
_INSTALL: dict[Library, str] = {
    "onnxruntime": "Its two packages overwrite each other, so remove both first: "
    "`pip uninstall -y onnxruntime onnxruntime-gpu && pip install 'onnxruntime-gpu[cuda,cudnn]'`.",
    "torch": "Install PyPI's build for Linux: `pip uninstall -y torch && pip install torch`.",
}


def chosen_device(setting: DeviceChoice = "auto") -> DeviceChoice:
    """Give the environment's choice, which `--device` sets, or where that is `auto` the setting."""
    choice = os.environ.get(DEVICE_VARIABLE, "").strip().lower() or "auto"
    if choice not in get_args(DeviceChoice):
        raise UserError(f"{DEVICE_VARIABLE}: {choice!r} is no device. Use auto, cpu or cuda.")
    return setting if choice == "auto" else cast(DeviceChoice, choice)


@contextmanager
def on_device(choice: DeviceChoice) -> Iterator[None]:
    """Choose for a while. A model stays on the device on which it was loaded."""
    before = os.environ.get(DEVICE_VARIABLE, "")
    os.environ[DEVICE_VARIABLE] = choice
    try:
        yield
    finally:
        os.environ[DEVICE_VARIABLE] = before


@cache
def visible_gpus() -> int:
    """Count the GPUs within CUDA_VISIBLE_DEVICES, without importing torch or taking GPU memory."""
    try:
        driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    except OSError:
        return 0
    return 0 if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) else count.value


def built_for_cuda(library: Library) -> bool:
    if library == "torch":  # importing it to ask would take seconds
        spec = find_spec("torch")
        return bool(spec and Path(str(spec.origin)).with_name("lib").joinpath(_TORCH_CUDA).exists())
    import onnxruntime

    return CUDA_PROVIDER in onnxruntime.get_available_providers()


def gpus_for(library: Library) -> int:
    """Count the GPUs that a library is to use. Zero means the CPU, and `cuda` never gives it."""
    choice = chosen_device()
    if choice == "cpu":
        return 0
    if visible_gpus() and built_for_cuda(library):
        return visible_gpus()
    if choice == "auto":
        return 0
    if visible_gpus():
        cause = f"the installed {library} is built for the CPU alone. {_INSTALL[library]}"
    else:
        cause = "no NVIDIA GPU is visible. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    raise UserError(f"The device is cuda, but {cause} {USE_THE_CPU}")


def torch_gpus() -> int:
    """Count the GPUs that torch is to use, importing it only where there may be some."""
    if not (gpus := gpus_for("torch")):
        return 0
    import torch

    if torch.cuda.is_available():
        return gpus
    if chosen_device() == "auto":
        return 0
    raise UserError(
        f"The device is cuda, but torch cannot start CUDA {torch.version.cuda}. Upgrade NVIDIA's "
        f"driver, or install torch for the version that `nvidia-smi` shows. {USE_THE_CPU}"
    )


@cache
def mention_idle_gpu() -> None:
    """Say once why `auto` leaves a GPU unused, as any `pip install` can bring that about."""
    if visible_gpus():
        logging.getLogger(__name__).warning(
            "There is a GPU, but models run on the CPU, for which alone the installed onnxruntime "
            "is built. %s",
            _INSTALL["onnxruntime"],
        )


def models_device() -> str:
    """Name the device on which models are loaded."""
    return "cuda" if gpus_for("onnxruntime") else "cpu"


def check_device(setting: DeviceChoice = "auto") -> None:
    """Refuse `cuda` before any work, if some of the work could not use it."""
    if chosen_device(setting) == "cuda":
        with on_device("cuda"):
            for library in _INSTALL:
                gpus_for(library)

"""Reads the backbone of an arcface_torch `model.pt` or `checkpoint_gpu_N.pt`."""

import pickle
import re
import struct
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from facewright.errors import UserError
from facewright.models.networks.iresnet import iresnet
from facewright.models.networks.mobilefacenet import mobilefacenet
from facewright.models.networks.vit import vit

Weights = Mapping[str, Tensor]

_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")
_UNUSED = ("num_batches_tracked", "mask_token")


def _refusal(path: Path, cause: str) -> UserError:
    return UserError(
        f"{path}: cannot be read as a checkpoint: {cause}. Give the model.pt or a "
        "checkpoint_gpu_N.pt that arcface_torch wrote for an IResNet, a MobileFaceNet or a ViT, "
        "or export the model to ONNX."
    )


def _used(weights: Weights) -> dict[str, Tensor]:
    return {_WRAPPERS.sub("", k): v for k, v in weights.items() if not k.endswith(_UNUSED)}


def _read(path: Path) -> Weights:
    try:
        # Mapping leaves a per-GPU checkpoint's centres and momentum on the disk.
        saved = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError:
        cause = "it is cut short, or holds more than tensors, which could run code when loaded"
        raise _refusal(path, cause) from None
    except (RuntimeError, EOFError, OSError, IndexError, struct.error) as error:
        raise _refusal(path, "it is not a torch file, or is cut short") from error
    weights = saved.get("state_dict_backbone", saved) if isinstance(saved, Mapping) else None
    if not isinstance(weights, Mapping) or not all(
        isinstance(name, str) and isinstance(value, Tensor) for name, value in weights.items()
    ):
        raise _refusal(path, "it holds no backbone")
    return _used(weights)


def _count(weights: Weights, pattern: str) -> int:
    """Count the blocks whose names are `pattern` followed by a number."""
    return len({found[1] for name in weights if (found := re.match(rf"{pattern}\.(\d+)\.", name))})


def _architecture(weights: Weights, dim: int) -> nn.Module | None:
    if "layer1.0.conv1.weight" in weights:
        return iresnet([_count(weights, f"layer{stage}") for stage in (1, 2, 3, 4)], dim)
    if (stem := weights.get("layers.0.layers.0.weight")) is not None:
        depths = [
            _count(weights, rf"layers\.{stage}\.layers(?=\.\d+\.layers)") for stage in (1, 3, 5, 7)
        ]
        return mobilefacenet(depths, len(stem), dim)
    if (positions := weights.get("pos_embed")) is not None:
        return vit(_count(weights, "blocks"), positions.shape[-1], dim)
    return None


def _in_order_of_use(weights: Weights) -> list[tuple[str, Tensor]]:
    """List the tensors, moving a transformer block's second norm to after its attention."""
    entries = list(weights.items())
    for index in range(len(entries)):
        if entries[index][0].endswith("norm2.weight"):
            following = entries[index + 2 : index + 5]
            if all(".attn." in name for name, _ in following):
                entries[index : index + 5] = following + entries[index : index + 2]
    return entries


def load_arcface_torch(path: Path) -> nn.Module:
    """Give the network that the weights describe, in eval mode."""
    weights = _read(path)
    # Every family ends in a batch norm over the embedding.
    dim = [0, *(value.numel() for value in weights.values())][-1]
    with torch.device("meta"):
        network = _architecture(weights, dim)
    if network is None:
        raise _refusal(path, "its layers are not those of a known backbone")
    own, theirs = _used(network.state_dict()), _in_order_of_use(weights)
    if len(own) != len(theirs):
        raise _refusal(path, f"it has {len(theirs)} tensors, where its kind has {len(own)}")
    loaded = {}
    for (name, slot), (their_name, value) in zip(own.items(), theirs, strict=True):
        if slot.shape != value.shape or name.split(".")[-1] != their_name.split(".")[-1]:
            raise _refusal(path, f"{their_name}, of shape {tuple(value.shape)}, does not fit there")
        if not value.isfinite().all():
            raise _refusal(path, f"{their_name} is not finite")
        loaded[name] = value.to(torch.float32, copy=True)
    # Batch norm makes its own missing step counter.
    network.load_state_dict(loaded, assign=True)
    return network.eval()

"""Builds a backbone by name."""

from collections.abc import Callable
from functools import partial

from torch import nn

from facewright.models.networks.iresnet import iresnet
from facewright.models.networks.micro import Micro
from facewright.models.networks.mobilefacenet import mobilefacenet
from facewright.models.networks.regnet import regnet800mf
from facewright.models.networks.vit import vit
from facewright.training.presets import PRESETS, Backbone

_BUILDERS: dict[Backbone, Callable[[int], nn.Module]] = {
    "micro": Micro,
    "mobilefacenet": partial(mobilefacenet, (0, 4, 6, 2), 64),
    "regnet800mf": regnet800mf,
    "iresnet14": partial(iresnet, (1, 2, 2, 1)),
    "iresnet18": partial(iresnet, (2, 2, 2, 2)),
    "iresnet34": partial(iresnet, (3, 4, 6, 3)),
    "iresnet50": partial(iresnet, (3, 4, 14, 3)),
    "iresnet100": partial(iresnet, (3, 13, 30, 3)),
    "iresnet200": partial(iresnet, (6, 26, 60, 6)),
    "vit_t": partial(vit, 12, 256),
    "vit_s": partial(vit, 12, 512),
    "vit_b": partial(vit, 24, 512),
}


def build_backbone(name: Backbone) -> nn.Module:
    """Give the network, with random weights."""
    return _BUILDERS[name](PRESETS[name].dim)

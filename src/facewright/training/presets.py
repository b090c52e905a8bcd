"""The backbones that train from scratch: names, costs, and the settings that suit them."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

Backbone = Literal[
    "teacher",
    "micro",
    "mobilefacenet",
    "regnet800mf",
    "iresnet14",
    "iresnet18",
    "iresnet34",
    "iresnet50",
    "iresnet100",
    "iresnet200",
    "vit_t",
    "vit_s",
    "vit_b",
]


class Preset(NamedTuple):
    """How a backbone is trained when the settings do not say."""

    gflops: float
    """The cost of embedding one face, counting a multiply-add as two."""
    optimiser: Literal["sgd", "adamw", "muon"] = "sgd"
    epochs: int = 20
    dim: int = 512
    settings: Mapping[str, float] = MappingProxyType({})
    """Defaults that replace those of `TrainConfig`."""


_MICRO = {"batch_size": 128, "arc_margin": 0.0, "cosine_margin": 0.4, "scale": 16.0, "jitter": 1.0}
_VIT = {"batch_size": 128, "arc_margin": 0.0, "cosine_margin": 0.4}

PRESETS: dict[Backbone, Preset] = {
    "micro": Preset(0.08, "muon", epochs=60, dim=256, settings=_MICRO),
    "mobilefacenet": Preset(0.44, epochs=40),
    "regnet800mf": Preset(1.63, epochs=40),
    "iresnet14": Preset(4.3),
    "iresnet18": Preset(5.2),
    "iresnet34": Preset(8.9),
    "iresnet50": Preset(12.6),
    "iresnet100": Preset(24.2),
    "iresnet200": Preset(46.8),
    "vit_t": Preset(3.0, "adamw", epochs=40, settings=_VIT),
    "vit_s": Preset(11.5, "adamw", epochs=40, settings=_VIT),
    "vit_b": Preset(22.9, "adamw", epochs=40, settings=_VIT),
}

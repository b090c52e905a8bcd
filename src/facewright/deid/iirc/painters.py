"""The two generators: the paper's masked U-Net, and one that starts from a sketch."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.deid.iirc.blending import BLACK, blend, guess_light, visibility
from facewright.deid.iirc.config import IircConfig
from facewright.deid.iirc.networks import STYLE, UNet, zeroed
from facewright.deid.iirc.pose import POSE_DIMS
from facewright.deid.iirc.sketches import Parts, Sketcher
from facewright.deid.pixels import blurring, both_ways, resizing

_FACE_CENTRE_XY = (55.5, 70.0)
_RIM = 6.0
_LIGHT_SIZE = 8
_CORRECTION_SCALE, _LIGHT_SCALE = 0.25, 0.1
"""These relate corrections and changes of light, which are small, to features of unit size."""


class Painting(NamedTuple):
    crops: Tensor
    masks: Tensor
    corrections: Tensor
    """What the U-Net drew, at its own size."""
    straying: Tensor
    """The mean square by which the weights of a sketch's parts differ from their regression."""


class Painter(nn.Module, ABC):
    """Gives crops, from -1 to 1, the faces of identity vectors. It never sees the old faces."""

    shrink: Tensor
    enlarge: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("shrink", resizing(CROP_SIZE, size), persistent=False)
        self.register_buffer("enlarge", resizing(size, CROP_SIZE), persistent=False)

    @abstractmethod
    def forward(self, crops: Tensor, poses: Tensor, identities: Tensor) -> Painting: ...


class PlainPainter(Painter):
    """The paper's: the U-Net draws all of a square."""

    beyond: Tensor

    def __init__(self, config: IircConfig, dims: int) -> None:
        super().__init__(config.size)
        self.unet = UNet(3, config.size, config.width, dims)
        # The crop's own centre is at the eyes, and a square around it would leave the mouth.
        across, down = ((torch.arange(CROP_SIZE) - centre).abs() for centre in _FACE_CENTRE_XY)
        beyond = torch.maximum(across, down[:, None]) - config.square * CROP_SIZE / config.size / 2
        self.register_buffer("beyond", beyond, persistent=False)

    def forward(self, crops: Tensor, poses: Tensor, identities: Tensor) -> Painting:
        beyond = self.beyond.expand(crops.shape[0], 1, -1, -1)
        blanked = crops * visibility(beyond)
        drawn = self.unet(both_ways(self.shrink, blanked), identities)[0].tanh()
        faces = both_ways(self.enlarge, drawn).float()
        return Painting(*blend(blanked, faces, beyond), drawn, drawn.new_zeros(()))


class SketchPainter(Painter):
    """The U-Net lights a sketch, and corrects it. The mask turns with the head."""

    spread_light: Tensor
    spread_rim: Tensor

    def __init__(self, config: IircConfig, dims: int, parts: Parts) -> None:
        super().__init__(config.size)
        self.sketcher = Sketcher(parts, dims)
        self.unet = UNet(8, config.size, config.width, dims + POSE_DIMS)
        self.light = zeroed(nn.Linear(STYLE, 3 + _LIGHT_SIZE**2))
        smoothly = blurring(config.size, config.size / 28) @ resizing(_LIGHT_SIZE, config.size)
        self.register_buffer("spread_light", smoothly, persistent=False)
        self.register_buffer("spread_rim", blurring(config.size, config.size / 9), persistent=False)

    def forward(self, crops: Tensor, poses: Tensor, identities: Tensor) -> Painting:
        # bf16 would move a warp by up to half a pixel.
        with torch.autocast(crops.device.type, enabled=False):
            sketches, beyond, straying = self.sketcher(poses, identities)
            blanked, heights = crops * visibility(beyond), sketches - BLACK
            real, drawn, beyond_small = (
                both_ways(self.shrink, each.detach()) for each in (blanked, heights, beyond)
            )
            real, drawn = (real - BLACK).clamp(min=0.1), drawn.clamp(min=0.1)
            visible = visibility(beyond_small - 1.5)
            rim = visible * (1.5 - beyond_small / _RIM).clamp(0, 1)
            guess = guess_light(real, drawn, rim, self.spread_rim)
            lit = drawn * guess.exp()
            seen = torch.cat([lit + BLACK, 2 * visible * (real - lit), visible, rim], dim=1)
        corrections, scene = self.unet(seen, torch.cat([identities, poses], dim=1))
        with torch.autocast(crops.device.type, enabled=False):
            tint, shade = (_LIGHT_SCALE * self.light(scene)).split([3, _LIGHT_SIZE**2], dim=1)
            shade = both_ways(self.spread_light, shade.reshape(-1, 1, _LIGHT_SIZE, _LIGHT_SIZE))
            light = torch.exp(guess + shade + tint[:, :, None, None] / 4)
            corrections = _CORRECTION_SCALE * corrections
            faces = heights * both_ways(self.enlarge, light) + both_ways(
                self.enlarge, corrections + BLACK
            )
            return Painting(*blend(blanked, faces, beyond), corrections, straying)


class Exported(nn.Module):
    """A painter with one output: red, green, blue and the mask."""

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self.painter = painter

    def forward(self, crops: Tensor, poses: Tensor, identities: Tensor) -> Tensor:
        return torch.cat(self.painter(crops, poses, identities)[:2], dim=1)

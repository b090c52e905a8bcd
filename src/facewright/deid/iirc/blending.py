"""Fits a drawn face into its photo. Nothing here reads a pixel of the old face.

`beyond` is each pixel's distance from that face, negative inside it.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

BLACK = -1.1
"""Light multiplies a pixel's height above this. It is below -1, so that no height is zero."""

_HARD_EDGE, _NARROW_EDGE, _WIDE_EDGE = 1.0, 3.0, 9.0
_UNLIKE = 0.3
"""The log ratio of two colours from which they are not the same surface."""
_SKIN_SHADE, _SKIN_TINT = 0.5, 0.08
"""How far, as log ratios, one face's skin usually varies."""
_FULL_COLOUR = 0.01
"""The mean chroma of a photo's surroundings from which it counts as a colour photo."""


def visibility(beyond: Tensor) -> Tensor:
    """Give the weights that blank a crop's face."""
    return (beyond / _HARD_EDGE).clamp(0, 1)


def guess_light(real: Tensor, drawn: Tensor, rim: Tensor, spread: Tensor) -> Tensor:
    """Give the log of the light under which `drawn` meets the skin around the face.

    `real` and `drawn` are heights above black, `rim` weighs the pixels to go by, and the matrix
    `spread` blurs. Hair and background, which are unlike most of the rim, count little.
    """
    ratios, weights = torch.log(real / drawn), rim * real.mean(1, keepdim=True)
    for _ in range(2):
        usual = (weights * ratios).sum((2, 3), keepdim=True) / weights.sum((2, 3), keepdim=True)
        shade = (ratios - usual).mean(1, keepdim=True)
        tint = (ratios - usual - shade).square().mean(1, keepdim=True)
        weights = rim / (1 + (shade / _SKIN_SHADE) ** 2 + tint / _SKIN_TINT**2) ** 2 + 1e-9
    sums = spread @ (torch.cat([weights * (ratios - usual), weights], dim=1) @ spread.T)
    return usual + sums[:, :3] / (sums[:, 3:] + 0.3 * weights.mean((2, 3), keepdim=True))


def blend(blanked: Tensor, faces: Tensor, beyond: Tensor) -> tuple[Tensor, Tensor]:
    """Give whole crops and their masks. A face stays grey in a grey photo."""
    some = blanked[..., ::4, ::4]
    chroma = (some - some.mean(1, keepdim=True)).abs().mean((1, 2, 3), keepdim=True)
    colour = (chroma / _FULL_COLOUR).clamp(max=1)
    faces = colour * faces + (1 - colour) * faces.mean(1, keepdim=True)
    # The edge is wide over skin, to hide the seam, and narrow elsewhere, to keep the outline.
    ratios = F.avg_pool2d(blanked - BLACK, 2) / F.avg_pool2d(faces.detach() - BLACK, 2).clamp(
        min=0.1
    )
    alike = torch.exp(-(ratios.log() / _UNLIKE).square().mean(1, keepdim=True))
    edge = _NARROW_EDGE + (_WIDE_EDGE - _NARROW_EDGE) * F.interpolate(
        alike, scale_factor=2, mode="bilinear"
    )
    inside = (1 - (beyond - _HARD_EDGE) / edge).clamp(0, 1)
    masks = inside * inside * (3 - 2 * inside)
    return blanked + masks * (faces - blanked), masks

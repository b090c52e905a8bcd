"""The generator, a masked U-Net steered by an identity vector, and its discriminator."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.deid.mask import face_mask

SIZE = CROP_SIZE // 2
"""Both networks work at half resolution. It is four times cheaper, and leaves no room for the
fine patterns with which a generator would fool its guide without changing the face."""

_SLOPE = 0.2
_STYLE = 128
_FULL_COLOUR = 0.01
"""The mean chroma of a photo's surroundings from which it counts as a colour photo."""


def halve(images: Tensor) -> Tensor:
    """Bring crops to the networks' resolution."""
    return F.avg_pool2d(images, 2)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    # A kernel that is a multiple of its stride covers pixels evenly, so gradients are not striped.
    conv = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight, _SLOPE)
    return conv


def _activate(features: Tensor) -> Tensor:
    return F.leaky_relu(features, _SLOPE)


class _Up(nn.Module):
    """Doubles the resolution, takes in the skip, and lets the identity scale and shift it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.narrow = _conv(inputs, outputs)
        self.style = nn.Linear(_STYLE, 2 * outputs)
        self.mix = _conv(outputs, outputs)

    def forward(self, features: Tensor, skip: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.style(style)[:, :, None, None].chunk(2, dim=1)
        features = torch.addcmul(shift, self.narrow(features), 1 + scale)
        features = F.interpolate(_activate(features), scale_factor=2, mode="nearest")
        return _activate(self.mix(features + skip))


class UNet(nn.Module):
    """Turns a blanked crop and an identity vector into a whole crop, from -1 to 1.

    It starts from a sketch, a face that is linear in the identity vector, and learns only the
    corrections. So even a very short training gives faces, and different ones for each target.
    """

    mask: Tensor
    sketches: Tensor
    enlarge: Tensor

    def __init__(self, width: int, sketches: Tensor) -> None:
        """`sketches` is (1 + dims, 3, 56, 56): the average face, and what each component adds."""
        super().__init__()
        self.register_buffer("mask", torch.from_numpy(face_mask()))
        self.register_buffer("sketches", sketches.flatten(1))
        # Bicubic enlargement as a matrix, whose backward pass is far quicker than interpolate's.
        bicubic = F.interpolate(torch.eye(SIZE)[None, None], (CROP_SIZE, SIZE), mode="bicubic")
        self.register_buffer("enlarge", bicubic[0, 0])
        widths = [width, 2 * width, 4 * width, 8 * width]
        self.enter = _conv(6, width)
        self.downs = nn.ModuleList(_conv(fine, coarse, 2) for fine, coarse in pairwise(widths))
        self.style = nn.Linear(len(sketches) - 1 + widths[-1], _STYLE)
        self.ups = nn.ModuleList(_Up(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.leave = _conv(width, 3)
        for parameter in self.leave.parameters():
            nn.init.zeros_(parameter)

    def forward(self, blanked: Tensor, identity: Tensor) -> Tensor:
        context = halve(blanked)
        sketch = (self.sketches[0] + identity @ self.sketches[1:]).view(-1, 3, SIZE, SIZE)
        inputs = torch.cat([context, sketch], dim=1).contiguous(memory_format=torch.channels_last)
        skips = [_activate(self.enter(inputs))]
        for down in self.downs:
            skips.append(_activate(down(skips[-1])))
        features = skips.pop()
        style = _activate(self.style(torch.cat([identity, features.mean((2, 3))], dim=1)))
        for up in self.ups:
            features = up(features, skips.pop(), style)
        face = _colour_like(context, sketch + 0.25 * self.leave(features).float().contiguous())
        return blanked + self.mask * (self.enlarge @ face @ self.enlarge.T)


def _colour_like(context: Tensor, face: Tensor) -> Tensor:
    """Keep the face grey in a grey photo."""
    chroma = (context - context.mean(1, keepdim=True)).abs().mean((1, 2, 3), keepdim=True)
    grey = face.mean(1, keepdim=True)
    return grey + (face - grey) * (chroma / _FULL_COLOUR).clamp(max=1)


def discriminator(width: int) -> nn.Module:
    """Build a network that scores overlapping patches of a halved crop: 1 real, 0 generated."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise([3, width, 2 * width, 4 * width]):
        layers += [_conv(inputs, outputs, 2), nn.LeakyReLU(_SLOPE)]
    return nn.Sequential(*layers, nn.Conv2d(4 * width, 1, 3, padding=1))

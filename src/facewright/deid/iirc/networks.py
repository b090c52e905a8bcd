"""The generator, a masked U-Net steered by an identity vector, and its discriminator."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE
from facewright.deid.mask import face_mask

SIZE = CROP_SIZE // 2
"""Both networks work at half resolution. It is four times cheaper, and leaves no room for the
finest patterns with which a generator would fool its guide without changing the face."""

EYES_TO_MOUTH = (..., slice(20, 52), slice(14, 42))
"""Where the features are, at that resolution."""

_SLOPE = 0.2
_STYLE = 128
_BEND_SCALE, _CORRECTION_SCALE, _DETAIL_SCALE = 0.015, 0.25, 4.0
"""These relate shifts, corrections and detail, which are all small, to features of unit size."""
_FULL_COLOUR = 0.01
"""The mean chroma of a photo's surroundings from which it counts as a colour photo."""


def halve(images: Tensor) -> Tensor:
    """Average each block of four pixels. It brings crops to the networks' resolution."""
    return F.avg_pool2d(images, 2)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    # A kernel that is a multiple of its stride covers pixels evenly, so gradients are not striped.
    conv = nn.Conv2d(inputs, outputs, 2 + stride, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight, _SLOPE)
    return conv


def _activate(features: Tensor) -> Tensor:
    return F.leaky_relu(features, _SLOPE)


def _colour_like(context: Tensor, face: Tensor) -> Tensor:
    """Keep the face grey in a grey photo."""
    chroma = (context - context.mean(1, keepdim=True)).abs().mean((1, 2, 3), keepdim=True)
    grey = face.mean(1, keepdim=True)
    return grey + (face - grey) * (chroma / _FULL_COLOUR).clamp(max=1)


class _Up(nn.Module):
    """Lets the identity scale and shift features, doubles their size, and takes in the skip."""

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

    It starts from a sketch, a face that is linear in the identity vector, and learns to bend and
    correct it. So even a very short training gives faces, and a different one for each target.
    """

    mask: Tensor
    sketches: Tensor
    grid: Tensor
    enlarge: Tensor

    def __init__(self, width: int, sketches: Tensor) -> None:
        """`sketches` is (1 + dims, 3, 56, 56): the average face, and what each component adds."""
        super().__init__()
        self.register_buffer("mask", torch.from_numpy(face_mask()))
        self.register_buffer("sketches", sketches.flatten(1))
        grid = F.affine_grid(torch.eye(2, 3)[None], [1, 1, SIZE, SIZE], align_corners=False)
        self.register_buffer("grid", grid[0])
        # As a matrix, bicubic enlargement is the same operation in torch and in ONNX Runtime.
        bicubic = F.interpolate(torch.eye(SIZE)[None, None], (CROP_SIZE, SIZE), mode="bicubic")
        self.register_buffer("enlarge", bicubic[0, 0])
        widths = [width, 2 * width, 4 * width, 8 * width]
        self.enter = _conv(6, width)
        self.downs = nn.ModuleList(_conv(fine, coarse, 2) for fine, coarse in pairwise(widths))
        self.style = nn.Linear(len(sketches) - 1 + widths[-1], _STYLE)
        self.ups = nn.ModuleList(_Up(coarse, fine) for coarse, fine in pairwise(widths[::-1]))
        self.bend, self.correct = _conv(widths[-1], 2), _conv(width, 3)
        for parameter in (*self.bend.parameters(), *self.correct.parameters()):
            nn.init.zeros_(parameter)

    def _decode(self, inputs: Tensor, identity: Tensor) -> tuple[Tensor, Tensor]:
        """Give the U-Net's features at its bottom (7 pixels across) and at its end (56)."""
        skips = [_activate(self.enter(inputs.contiguous(memory_format=torch.channels_last)))]
        for down in self.downs:
            skips.append(_activate(down(skips[-1])))
        coarse = features = skips.pop()
        style = _activate(self.style(torch.cat([identity, coarse.mean((2, 3))], dim=1)))
        for up in self.ups:
            features = up(features, skips.pop(), style)
        return coarse, features

    def paint(self, blanked: Tensor, identity: Tensor) -> tuple[Tensor, Tensor]:
        """Give the crops, and the (faces, 3, 56, 56) corrections added to their sketches."""
        context = halve(blanked)
        sketch = (self.sketches[0] + identity @ self.sketches[1:]).view(-1, 3, SIZE, SIZE)
        coarse, fine = self._decode(torch.cat([context, sketch], dim=1), identity)
        shifts = F.interpolate(self.bend(coarse).float(), scale_factor=8, mode="bilinear")
        grid = self.grid + _BEND_SCALE * shifts.permute(0, 2, 3, 1)
        bent = F.grid_sample(sketch, grid, "bicubic", "border", align_corners=False)
        correction = _CORRECTION_SCALE * self.correct(fine).float().contiguous()
        face = _colour_like(context, bent + correction)
        return blanked + self.mask * (self.enlarge @ face @ self.enlarge.T), correction

    def forward(self, blanked: Tensor, identity: Tensor) -> Tensor:
        return self.paint(blanked, identity)[0]


class Discriminator(nn.Module):
    """Scores 7 x 7 overlapping patches of a halved crop: 1 for real, 0 for generated.

    Crops are aligned, so each place has its own last weights: an eye is judged as an eye.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = _conv(3, width, 2)
        self.downs = nn.ModuleList([_conv(width, 2 * width, 2), _conv(2 * width, 4 * width, 2)])
        self.heads = nn.ParameterList(
            torch.zeros(1, scale * width, SIZE // 2 // scale, SIZE // 2 // scale)
            for scale in (2, 4)
        )

    def forward(self, images: Tensor) -> Tensor:
        # It sees only detail. Overall shade and colour are left to the reconstruction loss.
        detail = images - F.interpolate(F.avg_pool2d(images, 8), size=SIZE, mode="bilinear")
        detail = (_DETAIL_SCALE * detail).contiguous(memory_format=torch.channels_last)
        features, scores = _activate(self.enter(detail)), []
        for down, head in zip(self.downs, self.heads, strict=True):
            features = _activate(down(features))
            scores.append((features * head).sum(1, keepdim=True))
        return torch.add(halve(scores[0]), scores[1]) + 0.5

"""Flows: (faces, 2, 28, 28) shifts in a crop's pixels, from the frontal template to a photo."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.arrays import CROP_SIZE
from facewright.deid.pixels import blurring, both_ways, resizing

FLOW_SIZE = 28
_INVERSIONS = 5
_FLAT = 0.02


def _enlarge(flows: Tensor, size: int) -> Tensor:
    return F.interpolate(flows, size=size, mode="bilinear") if size != FLOW_SIZE else flows


def pull(images: Tensor, flows: Tensor) -> Tensor:
    """Give each pixel the value at the end of its shift. It takes photos to the template."""
    size = images.shape[-1]
    line = (2 * torch.arange(size, device=flows.device) + 1) / size - 1
    places = torch.stack([line.expand(size, size), line[:, None].expand(size, size)])
    grid = places + _enlarge(flows * (2 / CROP_SIZE), size)
    return F.grid_sample(images, grid.permute(0, 2, 3, 1), "bilinear", "border", False)


def invert(flows: Tensor) -> Tensor:
    """Give the flows that lead back, with which `pull` takes the template to photos."""
    back = -flows
    for _ in range(_INVERSIONS):
        back = -pull(flows, back)
    return back


def mirrored(fields: Tensor) -> Tensor:
    """Give the textures, or the flows, of mirrored photos."""
    flipped = fields.flip(-1)
    return flipped * fields.new_tensor([-1, 1])[:, None, None] if fields.shape[-3] == 2 else flipped


def even_contrast(images: Tensor) -> Tensor:
    """Give (faces, 1, 112, 112) local contrast, which optical flow can match across lighting."""
    blur, grey = blurring(CROP_SIZE, 5), images.mean(1, keepdim=True)
    detail = grey - both_ways(blur, grey)
    return detail / (both_ways(blur, detail.abs()) + _FLAT)


def optical_flow(templates: Tensor, photos: Tensor) -> Tensor:
    """Match images of even contrast, pair by pair."""
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    matcher.setFinestScale(1)
    matcher.setVariationalRefinementIterations(2)
    first, second = ((128 + 40 * x[:, 0]).clamp(0, 255).byte().numpy() for x in (templates, photos))
    flows = [matcher.calc(a, b, None) for a, b in zip(first, second, strict=True)]  # type: ignore[call-overload]
    shrink = resizing(CROP_SIZE, FLOW_SIZE) @ blurring(CROP_SIZE, 3)
    return both_ways(shrink, torch.from_numpy(np.stack(flows)).permute(0, 3, 1, 2))

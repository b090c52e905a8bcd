"""Sketches: evenly lit faces of any identity and pose, made of parts fitted to real faces.

An average of densely aligned faces is sharp, and these parts can draw little but faces. So a
short training gives faces, where a U-Net alone would fool its guide with streaks.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from facewright.arrays import CROP_SIZE, Crops
from facewright.deid.iirc.blending import BLACK
from facewright.deid.iirc.congealing import Congealed, in_blocks, pose_terms, regress
from facewright.deid.iirc.networks import zeroed
from facewright.deid.iirc.pose import POSE_DIMS
from facewright.deid.iirc.warps import FLOW_SIZE, invert, mirrored, pull
from facewright.deid.pixels import blurring, both_ways, resizing
from facewright.training.batches import to_images

_TEXTURES, _SHAPES, _HIDDEN = 128, 48, 256
_CARICATURE = 1.6
"""A regression draws faces towards the average one. Sketches start this much farther out."""
_COLOURFULNESS = 0.6
_FIRST_CLAIM, _CAUTIOUS = 1.0, 100.0
_SHARPENING = {1.2: 1.0, 4.0: 0.25}
"""What is added to the detail that is finer than each blur."""
_FOLLOWING = (1.0, 0.7, 0.7, 0.5)
"""How far a sketch follows a pose. Expressions in full make one new person harder to verify."""
_LIGHT_SIGMA = 12.0
_BRIDGE = (..., slice(42, 57), slice(52, 60))
_RIMS = (..., slice(58, 70), [*range(26, 46), *range(66, 86)])
_INNER = (..., slice(36, 104), slice(30, 82))
_BARE_SHARE = 0.75
_AS_FLOWS = (-1, 2, FLOW_SIZE, FLOW_SIZE)


class Parts(NamedTuple):
    """Textures (3, 112, 112) on the template, and flows from it, to be weighted and added."""

    pose_textures: Tensor
    pose_flows: Tensor
    textures: Tensor
    flows: Tensor
    """These two start with a part for each identity component. The main other variations follow."""


def beyond_face() -> Tensor:
    """Give (1, 1, 112, 112) distances, in about pixels, from the template's inner face.

    It takes in the brows, the eyes and the mouth, and narrows with the jaw.
    """
    down, across = torch.meshgrid(*[torch.arange(float(CROP_SIZE))] * 2, indexing="ij")
    half_width = 33 - 7 * ((down - 55) / 45).clamp(0, 1) ** 1.5
    power = ((across - 55.5).abs() / half_width) ** 3 + ((down - 69).abs() / 37) ** 3
    return (32 * (power ** (1 / 3) - 1))[None, None]


def flat_textures(crops: Crops, flows: Tensor) -> Tensor:
    """Take photos to the template, and give them all the average light and skin tone."""
    heights = in_blocks(lambda at: pull(to_images(crops[at]).contiguous(), flows[at]), len(crops))
    heights -= BLACK
    inside, blur = (-beyond_face() / 4).clamp(1e-3, 1), blurring(CROP_SIZE, _LIGHT_SIGMA)
    usual = both_ways(blur, inside * heights.mean(0))
    for some in torch.split(heights, 64):
        some *= usual / both_ways(blur, inside * some)
    return heights.clamp_(max=2.5).add_(BLACK)


def bare_faces(textures: Tensor) -> Tensor:
    """Mark the faces that are least likely to wear glasses, which would haunt every sketch."""
    bends = textures.mean(1).diff(dim=1, n=2).abs()
    bridge, rims, face = (bends[place].mean((1, 2)) for place in (_BRIDGE, _RIMS, _INNER))
    # Against the whole face's, or sharp photos would count as wearers.
    lines = (bridge + rims) / face.clamp(min=1e-6)
    return lines <= lines.quantile(_BARE_SHARE)


def _variations(
    fields: Tensor, poses: Tensor, vectors: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    """Give the pose's parts and the identity's, which fade out around the face."""
    # In a small set, a pose would otherwise draw the very people who strike it.
    of_pose = regress(fields, poses, vectors, _FIRST_CLAIM)[0]
    of_identity = regress(fields, poses, vectors, _CAUTIOUS)[1]
    inside = both_ways(resizing(CROP_SIZE, fields.shape[-1]), (1 - beyond_face() / 6).clamp(0, 1))
    half = fields.shape[-1] // 2

    def unexplained(rows: slice) -> Tensor:
        rest = fields[rows] - torch.tensordot(pose_terms(poses[rows]), of_pose, 1)
        return torch.mul(inside, rest + mirrored(rest))[..., :half] / 2

    rest = in_blocks(unexplained, len(fields))
    _, sizes, axes = torch.svd_lowrank(rest.flatten(1), q=count + 8)
    halves = (axes * sizes / len(rest) ** 0.5).T[:count].view(-1, *rest.shape[1:])
    others = torch.cat([halves, mirrored(halves)], dim=3)
    return of_pose, torch.cat([inside * of_identity, others])


def fit_parts(textures: Tensor, aligned: Congealed, vectors: Tensor) -> Parts:
    """Regress faces' flat textures and their flows on their poses and identity vectors."""
    pose_textures, parts = _variations(textures, aligned.poses, vectors, _TEXTURES)
    pose_flows, flows = _variations(aligned.flows, aligned.poses, vectors, _SHAPES)
    # Averaging has lowered the contrast, and warping there and back blurs twice.
    grey = pose_textures.mean(1, keepdim=True)
    for sigma, gain in _SHARPENING.items():
        pose_textures += gain * (grey - both_ways(blurring(CROP_SIZE, sigma), grey))
    # Exaggerated in full, the parts' colours would give blotches.
    parts = parts.mean(1, keepdim=True).lerp(parts, _COLOURFULNESS)
    return Parts(pose_textures, pose_flows, parts, flows)


class Sketcher(nn.Module):
    """Learns which parts make the guide see an identity."""

    pose_textures: Tensor
    pose_flows: Tensor
    textures: Tensor
    flows: Tensor
    beyond: Tensor
    start: Tensor

    def __init__(self, parts: Parts, dims: int) -> None:
        super().__init__()
        for name, part in (parts._asdict() | {"beyond": beyond_face()}).items():
            # Flat, or `place` would store them channels last.
            self.register_buffer(name, part.flatten(1))
        self.counts = [len(parts.textures), len(parts.flows)]
        self.hidden = nn.Linear(dims + POSE_DIMS, _HIDDEN)
        self.choose = zeroed(nn.Linear(dims + _HIDDEN, sum(self.counts)))
        start = torch.cat([torch.eye(dims, count) for count in self.counts], dim=1)
        self.register_buffer("start", _CARICATURE * start, persistent=False)

    def forward(self, poses: Tensor, identities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give the sketches, `beyond_face` in their poses, and how far they stray."""
        hidden = F.silu(self.hidden(torch.cat([identities, poses], dim=1)))
        changes = self.choose(torch.cat([identities, hidden], dim=1))
        of_texture, of_flow = (identities @ self.start + changes).split(self.counts, dim=1)
        terms = pose_terms(poses * poses.new_tensor(_FOLLOWING))
        textures = terms @ self.pose_textures + of_texture @ self.textures
        posed = invert((terms @ self.pose_flows).view(_AS_FLOWS))
        flows = posed - pull((of_flow @ self.flows).view(_AS_FLOWS), posed)
        sketches = pull(textures.view(-1, 3, CROP_SIZE, CROP_SIZE), flows)
        beyond = self.beyond.view(1, 1, CROP_SIZE, CROP_SIZE).expand(poses.shape[0], -1, -1, -1)
        return sketches, pull(beyond, posed), changes.square().mean()

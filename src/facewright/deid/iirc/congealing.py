"""Aligns faces densely to a common template, and finds their poses. It needs no landmarks.

Each round matches every photo to the average face in its pose, takes the main ways in which the
matches vary as the new poses, and averages again. So the average sharpens, and reaches ever more
turned heads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from facewright.arrays import Crops
from facewright.deid.iirc.pose import POSE_DIMS, edge_histograms
from facewright.deid.iirc.warps import FLOW_SIZE, even_contrast, mirrored, optical_flow, pull
from facewright.similarity.blocks import spans
from facewright.training.batches import to_images

MIRRORED_POSE = (-1.0, 1.0, 1.0, 1.0)
_MOST_POSE = (4.0, 2.5, 2.0, 2.0)
_ROUNDS = 5
_READER_RIDGE, _POSE_RIDGE = 20.0, 20.0
_BLOCK = 64
_FEATURES = (..., slice(10, 26), slice(6, 22))
_EYES_AND_NOSE = (..., slice(10, 21), slice(6, 22))
_MOUTH = (..., slice(82, 106), slice(36, 76))


class Congealed(NamedTuple):
    flows: Tensor
    poses: Tensor
    reader: Tensor
    """The weights with which `read_pose` gives `poses`."""


def pose_terms(poses: Tensor) -> Tensor:
    """Give the (faces, 15) products of up to two of a pose's numbers. The first is 1."""
    most = poses.new_tensor(_MOST_POSE)
    padded = F.pad(poses.clamp(-most, most), (1, 0), value=1.0)
    return torch.cat([padded[:, i : i + 1] * padded[:, i:] for i in range(1 + POSE_DIMS)], dim=1)


def in_blocks(work: Callable[[slice], Tensor], count: int) -> Tensor:
    """Join the results for a few faces at a time, which stay in the CPU's cache."""
    return torch.cat([work(rows) for rows in spans(0, count, _BLOCK)])


def regress(
    fields: Tensor, poses: Tensor, vectors: Tensor, shrinkage: float = 0
) -> tuple[Tensor, Tensor]:
    """Give what each term of a pose, and each component of an identity, adds to textures or flows.

    Every face also counts in the mirror, so that identities are symmetric. `shrinkage` is the
    number of faces by which their effects are drawn towards none.
    """
    own, other = (
        torch.cat([pose_terms(each), vectors], dim=1)
        for each in (poses, poses * poses.new_tensor(MIRRORED_POSE))
    )
    terms = own.shape[1] - vectors.shape[1]
    ridge = torch.tensor([0] + [_POSE_RIDGE] * (terms - 1) + [shrinkage] * vectors.shape[1])
    sums = (own.T @ fields.flatten(1)).view(-1, *fields.shape[1:])
    parity = (own * other).sum(0).sign()[:, None, None, None]
    gram = own.T @ own + other.T @ other + ridge.diag()
    effects = torch.linalg.solve(gram, (sums + parity * mirrored(sums)).flatten(1)).view_as(sums)
    return effects[:terms], effects[terms:]


def main_components(rows: Tensor, count: int) -> Tensor:
    """Give the scores of rows on their first uncentred principal axes, each of unit size."""
    scores = torch.svd_lowrank(rows.flatten(1), q=count + 8, niter=3)[0]
    return F.pad(scores, (0, count))[:, :count].mul(len(rows) ** 0.5)


def _without(rows: Tensor, causes: Tensor) -> Tensor:
    gram = causes.T @ causes + _POSE_RIDGE * torch.eye(causes.shape[1])
    rows = rows.flatten(1) - rows.flatten(1).mean(0)
    return rows - causes @ torch.linalg.solve(gram, causes.T @ rows)  # type: ignore[no-any-return]


def _find_poses(flows: Tensor, contrast: Tensor, vectors: Tensor) -> Tensor:
    """Give the main changes that the identity does not explain. A turn is the lopsided one."""
    turn = main_components((flows - mirrored(flows))[_FEATURES], 1)
    even = flows + mirrored(flows)
    causes = torch.cat([vectors, turn.square() - 1], dim=1)
    nod = main_components(_without(even[_EYES_AND_NOSE], causes), 1)
    mouths = contrast[_MOUTH] + contrast[_MOUTH].flip(-1)
    mouth = main_components(_without(mouths, torch.cat([causes, nod], dim=1)), 2)
    return torch.cat([turn, nod, mouth], dim=1)


def _edges(crops: Crops) -> Tensor:
    return in_blocks(lambda rows: torch.from_numpy(edge_histograms(crops[rows])), len(crops))


def congeal(crops: Crops, vectors: Tensor) -> Congealed:
    """Align crops, given their identity vectors."""
    count = len(crops)
    edges = torch.cat([_edges(crops), _edges(np.flip(crops, 2))]).double()
    ridge = F.pad(torch.full((edges.shape[1] - 1,), _READER_RIDGE), (0, 1)).diag()
    to_reader = torch.linalg.solve(edges.T @ edges + ridge, edges.T).float()
    photos = in_blocks(lambda rows: even_contrast(to_images(crops[rows]).contiguous()), count)
    flows, poses = torch.zeros(count, 2, FLOW_SIZE, FLOW_SIZE), torch.zeros(count, POSE_DIMS)
    aligned, nobody, unturned = photos, vectors[:, :0], torch.tensor([0, 1, 1, 1])
    for _ in range(_ROUNDS):
        textures, shapes = (regress(each, poses, nobody)[0] for each in (aligned, flows))
        for rows in spans(0, count, _BLOCK):
            start = torch.tensordot(pose_terms(poses[rows]), shapes, 1)
            # The template never turns, so that turning is all in the flow.
            template = torch.tensordot(pose_terms(poses[rows] * unturned), textures, 1)
            rest = optical_flow(template / template.std(), pull(photos[rows], start))
            flows[rows] = rest + pull(start, rest)
        # Or the template would drift away from the crops' own alignment.
        flows -= regress(flows, poses * (1 - unturned), nobody)[0][0]
        aligned = torch.cat(
            list(map(pull, torch.split(photos, _BLOCK), torch.split(flows, _BLOCK)))
        )
        found = _find_poses(flows, aligned, vectors)
        reader = to_reader @ torch.cat([found, found * torch.tensor(MIRRORED_POSE)])
        poses = edges[:count].float() @ reader
        spread = poses.square().mean(0).sqrt().clamp(min=1e-3)
        reader, poses = reader / spread, poses / spread
    return Congealed(flows, poses, reader)

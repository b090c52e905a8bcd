"""The combined margin softmax, of which ArcFace and CosFace are the two pure cases."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_TINY = 1e-7


class Margin(NamedTuple):
    """A face's own class scores `scale * (cos(angle + arc) - cosine)`."""

    arc: float
    cosine: float
    scale: float


def margin_softmax(cosines: Tensor, targets: Tensor, margin: Margin) -> Tensor:
    """Give the mean loss of (faces, classes) cosines, where `targets` holds each face's column."""
    own = cosines.gather(1, targets[:, None])
    sine = (1 - own.square()).clamp_min(_TINY).sqrt()
    turned = own * math.cos(margin.arc) - sine * math.sin(margin.arc)
    # Past pi the cosine would rise again, and reward a face for leaving its centre.
    turned = torch.where(own > -math.cos(margin.arc), turned, own - 1 + math.cos(margin.arc))
    logits = cosines.scatter(1, targets[:, None], turned - margin.cosine)
    return F.cross_entropy(margin.scale * logits, targets)


def open_cone(cosines: Tensor, targets: Tensor) -> Tensor:
    """Stretch distances until faces are, on average, at right angles to other people's centres.

    Margins assume that they are. A network that was not trained with one can keep all its
    embeddings in a narrow cone, where no face meets the margin. The stretch is part of the
    gradient, so a network gains nothing by only widening its cone.
    """
    distances = 1 - cosines
    to_others = distances.sum() - distances.gather(1, targets[:, None]).sum()
    return 1 - distances / (to_others / (distances.numel() - len(targets))).clamp_min(_TINY)

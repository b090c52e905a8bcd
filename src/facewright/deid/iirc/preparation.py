"""What is fitted in closed form, before the first step."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from facewright.arrays import Crops, Embeddings, IntArray
from facewright.data.faceset import FaceSet
from facewright.deid.identity_space import IdentitySpace, fit_space, sample_faces
from facewright.deid.iirc.config import IircConfig
from facewright.deid.iirc.congealing import Congealed, congeal
from facewright.deid.iirc.pose import blind_reader
from facewright.deid.iirc.runtime import LinearMaps
from facewright.deid.iirc.sketches import Parts, bare_faces, fit_parts, flat_textures
from facewright.training.step import seeded

_WHITENING = 0.5


class Coordinates(nn.Module):
    """The identity space and the pose reader.

    Checkpoints hold their axes: fitted again on another machine, these could have other signs.
    """

    axes: Tensor
    spreads: Tensor
    reader: Tensor

    def __init__(self, space: IdentitySpace, reader: Tensor) -> None:
        super().__init__()
        self.register_buffer("reader", reader)
        for name, part in space._asdict().items():
            self.register_buffer(name, part, persistent=name != "real")

    def space(self) -> IdentitySpace:
        return IdentitySpace(*map(self.get_buffer, IdentitySpace._fields))

    def maps(self) -> LinearMaps:
        parts = self.reader, self.space().mean, self.axes.T / self.spreads
        return LinearMaps(*(part.cpu().numpy() for part in parts))


class Prepared(NamedTuple):
    coordinates: Coordinates
    parts: Parts | None
    """None for the plain network."""


def _tempered(space: IdentitySpace) -> IdentitySpace:
    """Whiten only in part, and give the sample's vectors components of about unit size.

    Whitened in full, the last components would bring their noise into a rotation, and the first,
    such as sex, would make up most of the difference between two new faces.
    """
    spreads = space.spreads**_WHITENING
    return space._replace(spreads=spreads * (space.spreads / spreads).square().mean().sqrt())


def prepare(faces: FaceSet, embeddings: Embeddings, config: IircConfig, seed: int) -> Prepared:
    """Fit the identity space, the pose reader and the sketches' parts to a sample of the faces."""
    sample = sample_faces(faces.identities, seed)
    embeddings, people = embeddings[sample], faces.identities[sample]
    space = _tempered(fit_space(embeddings, people, config.identity_dims))
    if config.network == "plain":
        return Prepared(Coordinates(space, torch.from_numpy(blind_reader())), None)
    with seeded(seed):
        return _with_sketches(faces.crops(sample), embeddings, people, space)


def _with_sketches(
    crops: Crops, embeddings: Embeddings, people: IntArray, space: IdentitySpace
) -> Prepared:
    aligned = congeal(crops, space.vectors(space.real))
    textures = flat_textures(crops, aligned.flows)
    bare = bare_faces(textures)
    # Were glasses a part of identity, the guide would ask for them.
    glasses = space.real[bare].mean(0) - space.mean
    space = _tempered(fit_space(embeddings, people, len(space.axes), without=glasses))
    coordinates = Coordinates(space, aligned.reader)
    vectors = torch.from_numpy(coordinates.maps().identities(embeddings[bare.numpy()]))
    kept = Congealed(aligned.flows[bare], aligned.poses[bare], aligned.reader)
    return Prepared(coordinates, fit_parts(textures[bare], kept, vectors))

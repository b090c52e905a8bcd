"""What is fitted in closed form, before the first step."""

from typing import NamedTuple

import torch

from facewright.arrays import Embeddings, FloatArray
from facewright.data.faceset import FaceSet
from facewright.deid.identity_space import IdentitySpace, fit_space, sample_faces
from facewright.deid.iirc.config import IircConfig
from facewright.deid.iirc.congealing import Congealed, congeal
from facewright.deid.iirc.pose import blind_reader
from facewright.deid.iirc.runtime import LinearMaps
from facewright.deid.iirc.sketches import Parts, bare_faces, fit_parts, flat_textures

_WHITENING = 0.5


class Prepared(NamedTuple):
    space: IdentitySpace
    maps: LinearMaps
    parts: Parts | None
    """None for the plain network."""


def _tempered(space: IdentitySpace) -> IdentitySpace:
    """Whiten only in part, and give the sample's vectors components of about unit size.

    Whitened in full, the last components would bring their noise into a rotation, and the first,
    such as sex, would make up most of the difference between two new faces.
    """
    spreads = space.spreads**_WHITENING
    return space._replace(spreads=spreads * (space.spreads / spreads).square().mean().sqrt())


def _maps(space: IdentitySpace, reader: FloatArray) -> LinearMaps:
    return LinearMaps(reader, space.mean.numpy(), (space.axes.T / space.spreads).numpy())


def prepare(faces: FaceSet, embeddings: Embeddings, config: IircConfig, seed: int) -> Prepared:
    """Fit the identity space, the pose reader and the sketches' parts to a sample of the faces."""
    sample = sample_faces(faces.identities, seed)
    embeddings, people = embeddings[sample], faces.identities[sample]
    space = _tempered(fit_space(embeddings, people, config.identity_dims))
    if config.network == "plain":
        return Prepared(space, _maps(space, blind_reader()), None)
    crops = faces.crops(sample)
    aligned = congeal(crops, space.vectors(space.real))
    textures = flat_textures(crops, aligned.flows)
    bare = bare_faces(textures)
    # Were glasses a part of identity, the guide would ask for them.
    glasses = space.real[bare].mean(0) - space.mean
    space = _tempered(fit_space(embeddings, people, config.identity_dims, without=glasses))
    maps = _maps(space, aligned.reader.numpy())
    vectors = torch.from_numpy(maps.identities(embeddings[bare.numpy()]))
    kept = Congealed(aligned.flows[bare], aligned.poses[bare], aligned.reader)
    return Prepared(space, maps, fit_parts(textures[bare], kept, vectors))

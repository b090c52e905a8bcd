"""What a training works from: its people, their photos, and their landmarks or silhouettes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from facewright.arrays import CROP_SIZE, BoolArray, Embeddings, FloatArray, IntArray
from facewright.data.faceset import FaceSet
from facewright.deid.batches import spans
from facewright.deid.ciagan.config import CiaganConfig
from facewright.deid.ciagan.drawing import Scene, body_scene, can_draw, face_scene
from facewright.deid.ciagan.fitting import fit_prior, mirrored
from facewright.deid.ciagan.prior import Prior
from facewright.deid.identity_space import IdentitySpace, fit_space, sample_faces
from facewright.errors import UserError
from facewright.models.landmarks68 import POINTS, find_shapes
from facewright.similarity.groups import Groups
from facewright.training.ranks import Ranks

_FEWEST_PEOPLE = 6


@dataclass(frozen=True)
class Material:
    """Photos labelled from 0 by their place among the identities, and arrays row for row."""

    faces: FaceSet
    outlines: FloatArray | NDArray[np.uint8]
    """(faces, 68, 2) landmarks, or (bodies, 112, 14) silhouettes as packed bits."""
    embeddings: Embeddings | None

    def scenes(
        self, positions: IntArray, flipped: BoolArray, prior: Prior | None, codes: FloatArray
    ) -> list[Scene]:
        """Give the generator's inputs for these photos, some mirrored, with these new codes."""
        scenes = []
        photos = zip(self.faces.crops(positions), self.outlines[positions], strict=True)
        for (crop, outline), flip, code in zip(photos, flipped, codes, strict=True):
            across = slice(None, None, -1 if flip else 1)
            if outline.dtype == np.uint8:
                silhouette = np.unpackbits(outline, axis=1, count=CROP_SIZE) > 0
                scenes.append(body_scene(crop[:, across], silhouette[:, across]))
                continue
            seen = crop[:, across], mirrored(outline[None])[0] if flip else outline
            scenes.append(prior.scene(*seen, code) if prior else face_scene(*seen))
        return scenes


class Start(NamedTuple):
    """What is fitted to a guide's embeddings before training."""

    space: IdentitySpace
    codes: FloatArray
    """(people, dims) each training identity in that space."""
    prior: Prior | None


def _choose(identities: IntArray, usable: BoolArray, config: CiaganConfig, seed: int) -> IntArray:
    """Give the rows of the people with the most photos, with no more than so many of each."""
    groups = Groups.of(identities, usable, fewest=2)
    if len(groups) < _FEWEST_PEOPLE:
        raise UserError(
            f"CIAGAN has {len(groups)} people with two or more usable photos, and needs "
            f"{_FEWEST_PEOPLE} to mix. Give a folder for each person, or use the method iirc, "
            "which needs no labels."
        )
    people = np.argsort(-groups.sizes, kind="stable")[: config.identities]
    shuffle = np.random.default_rng(seed).permutation
    rows = [shuffle(groups[person])[: config.photos_per_identity] for person in people]
    return np.sort(np.concatenate(rows))


def _numbered(faces: FaceSet) -> FaceSet:
    return faces.relabel(np.unique(faces.identities, return_inverse=True)[1])


def _shapes(faces: FaceSet, rows: IntArray, ranks: Ranks) -> FloatArray:
    own = rows[ranks.own(len(rows))]
    shapes = np.empty((len(own), POINTS, 2), np.float32)
    with ranks.progress("Finding landmarks", len(own), "faces") as advance:
        for part in spans(len(own)) if len(own) else ():
            shapes[part] = find_shapes(faces.crops(own[part]))
            advance(len(own[part]))
    return np.concatenate(ranks.collect(shapes))


def of_bodies(
    bodies: FaceSet, silhouettes: NDArray[np.uint8], config: CiaganConfig, seed: int
) -> Material:
    rows = _choose(bodies.identities, np.ones(len(bodies), bool), config, seed)
    return Material(_numbered(bodies.select(rows)), silhouettes[rows], None)


def of_faces(
    faces: FaceSet, embeddings: Embeddings, config: CiaganConfig, seed: int, ranks: Ranks
) -> tuple[Material, Start]:
    """Choose the training faces. The prior also learns from people who have a single photo."""
    wanted = _choose(faces.identities, np.ones(len(faces), bool), config, seed)
    sample = sample_faces(faces.identities, seed)
    rows = np.union1d(wanted, sample) if config.prior else wanted
    shapes = _shapes(faces, rows, ranks)
    drawable = can_draw(shapes)
    chosen = _choose(faces.identities[rows], drawable & np.isin(rows, wanted), config, seed)
    training = _numbered(faces.select(rows[chosen]))
    material = Material(training, shapes[chosen], np.asarray(embeddings[rows[chosen]]))

    def fit() -> Start:
        space = fit_space(embeddings[sample], faces.identities[sample], config.code_dims)
        vectors = space.vectors(torch.tensor(embeddings[rows])).numpy()
        people = Groups.of(training.identities, np.ones(len(training), bool))
        codes = np.array([vectors[chosen[own]].mean(0) for own in people])
        if not config.prior:
            return Start(space, codes, None)
        usable, sampled = faces.select(rows[drawable]), np.isin(rows[drawable], sample)
        prior = fit_prior(usable, shapes[drawable], vectors[drawable], sampled)
        return Start(space, codes, prior)

    # Nodes of different kinds could each find the axes with other signs.
    start = ranks.of_first(fit() if ranks.first else None)
    assert start
    return material, start

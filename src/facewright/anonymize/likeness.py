"""Compares faces: with reference photos of people who consented, and with their own disguise."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from facewright.arrays import CROP_SIZE, BoolArray, Embeddings, Image
from facewright.cleaning.calibration import LabelThresholds
from facewright.models.align import align
from facewright.models.boxes import Face
from facewright.models.embed import Recogniser

CLEAR_SIZE = 40
"""The size in pixels under which strangers look too much alike for anyone to be let through."""


def embed_in_picture(recogniser: Recogniser, image: Image, faces: Sequence[Face]) -> Embeddings:
    """Give a unit vector for each face, cut out where its landmarks are."""
    crops = np.array([align(image, face.landmarks) for face in faces], np.uint8)
    return recogniser.embed(crops.reshape(-1, CROP_SIZE, CROP_SIZE, 3))


class Judge:
    """A recogniser, with what its scores mean."""

    def __init__(self, recogniser: Path, thresholds: LabelThresholds) -> None:
        self._recogniser = Recogniser(recogniser)
        # Every face in a crowd has its chance to pass, so to leave one takes as much as the median
        # of one person's own photos. To fill one takes only a score at which the same person is as
        # likely as a stranger.
        self._certain, self._likely = thresholds.same_person, thresholds.neighbour
        self._possible = thresholds.loose_neighbour

    def embed(self, image: Image, faces: Sequence[Face]) -> Embeddings:
        """Give a unit vector for each face."""
        return embed_in_picture(self._recogniser, image, faces)

    def compare(self, originals: Embeddings, outputs: Embeddings) -> tuple[BoolArray, BoolArray]:
        """Say, row by row, whether the two are possibly, and whether likely, one person."""
        scores = (originals * outputs).sum(axis=1)
        return scores >= self._possible, scores >= self._likely

    def recognise(
        self, image: Image, faces: Sequence[Face], references: Embeddings
    ) -> tuple[BoolArray, BoolArray]:
        """Say which faces are certainly, and which likely, of someone in the references."""
        clear = [row for row, face in enumerate(faces) if face.size >= CLEAR_SIZE]
        scores = np.full((len(faces), len(references)), -1, np.float32)
        scores[clear] = self.embed(image, [faces[row] for row in clear]) @ references.T
        # Nobody is in a picture twice, so a look-alike beside the real person is not let through.
        best = np.where(scores == scores.max(axis=0, initial=-1), scores, -1).max(axis=1)
        return best >= self._certain, best >= self._likely

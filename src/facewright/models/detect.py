"""Finds the faces in a photo, with whichever detector a pack has."""

from collections.abc import Iterator
from typing import Literal, Protocol

import numpy as np

from facewright.arrays import Image
from facewright.models.boxes import Face
from facewright.models.mtcnn import Mtcnn
from facewright.models.packs import Pack
from facewright.models.pyramid import Pyramid
from facewright.models.scrfd import Scrfd
from facewright.models.yunet import Yunet

Choice = Literal["largest", "central"]


class _Network(Protocol):
    def search(self, pyramid: Pyramid) -> Iterator[tuple[list[Face], float]]:
        """Yield, coarse to fine, the faces so far and a size that no later face will exceed."""

    def refine(self, pyramid: Pyramid, face: Face) -> Face:
        """Place a face's landmarks as precisely as the network can."""


class Detector:
    """A loaded face detector. Images are RGB."""

    def __init__(self, network: _Network) -> None:
        self._network = network

    def main_face(self, image: Image, choose: Choice = "largest") -> Face | None:
        """Find the largest face, or the one nearest the centre, and search no further."""
        pyramid = Pyramid(image)
        centre = np.array(image.shape[1::-1]) / 2

        def off_centre(face: Face) -> float:
            return float(np.linalg.norm(face.box_xyxy.reshape(2, 2).mean(axis=0) - centre))

        best = None
        for faces, largest_left in self._network.search(pyramid):
            if not faces:
                continue
            if choose == "largest":
                best = max(faces, key=lambda face: face.size)
                settled = best.size >= largest_left
            else:
                best = min(faces, key=off_centre)
                # A face that is nearer still would have its own centre on top of this one.
                settled = off_centre(best) < best.size / 4
            if settled:
                break
        return self._network.refine(pyramid, best) if best else None

    def all_faces(self, image: Image, smallest: float = 0) -> list[Face]:
        """Find every face, or all those of at least this size in pixels, largest first."""
        pyramid, found = Pyramid(image), list[Face]()
        for faces, largest_left in self._network.search(pyramid):
            found = [face for face in faces if face.size >= smallest]
            if largest_left < smallest:
                break
        return [
            self._network.refine(pyramid, face) for face in sorted(found, key=lambda f: -f.size)
        ]


def load_detector(pack: Pack, threads: int = 1) -> Detector:
    """Load a pack's detector."""
    if pack.detector_kind == "yunet":
        return Detector(Yunet(pack.detector[0], threads))
    if pack.detector_kind == "scrfd":
        return Detector(Scrfd(pack.detector[0], threads))
    return Detector(Mtcnn(pack.detector, threads))

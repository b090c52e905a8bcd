"""Each kind of detector, set to miss as little as it can."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from math import ceil
from pathlib import Path
from typing import NamedTuple

from facewright.arrays import Image
from facewright.models.boxes import Face
from facewright.models.mtcnn import Mtcnn
from facewright.models.packs import Pack
from facewright.models.pyramid import Pyramid, tiles
from facewright.models.scrfd import Scrfd
from facewright.models.yunet import Yunet

FINEST = 12
"""The size in pixels of the smallest face that is looked for."""
_LEVEL_RATIO, _OVERVIEW = 4, 320
_LARGE, _LEAST_IF_LARGE = 64, 0.7
_TILE_OVERLAP = 128  # a larger face is clear at the next level


class Scanner(NamedTuple):
    """A detector, and what its scores mean."""

    scan: Callable[[Pyramid, float, float], list[Face]]
    """Gives the upright faces of at least this size and score, some of them more than once."""
    faint: float
    """From this score on, a face among others of its size is covered."""
    least: float
    """From this score on, any face is covered."""
    sure: float
    """From this score on, it is seldom anything else."""


def _in_tiles(
    detect: Callable[[Image, float], list[Face]],
    tile: int,
    pyramid: Pyramid,
    smallest: float,
    least: float,
) -> list[Face]:
    """Run a single-shot detector from the scale that shows `smallest` up to an overview."""

    def level(step: float) -> Iterator[Face]:
        across, down = ceil(pyramid.width / step), ceil(pyramid.height / step)
        spans = (tiles(side, tile, _TILE_OVERLAP) for side in (across, down))
        for (left, width), (top, height) in product(*spans):
            view = pyramid.view(complex(left, top) * step, step, width, height)
            seams = (left > 0, top > 0, left + width < across, top + height < down)
            for face in detect(view, least):
                room = face.box_xyxy * (1, 1, -1, -1) + (0, 0, width, height)
                # What a seam cuts is whole in another tile, or at the next level.
                if not ((room < 2) & seams).any():
                    yield face.shifted(left, top).scaled(step)

    steps = [smallest / FINEST]
    while max(pyramid.width, pyramid.height) / steps[-1] > _OVERVIEW:
        steps.append(steps[-1] * _LEVEL_RATIO)
    return [face for step in steps for face in level(step)]


def _cascade(mtcnn: Mtcnn, pyramid: Pyramid, smallest: float, least: float) -> list[Face]:
    """Run MTCNN, whose doubt about a large box, with detail enough, means that it is no face."""
    faces = mtcnn.scan(pyramid, smallest, least)
    return [face for face in faces if face.size < _LARGE or face.score >= _LEAST_IF_LARGE]


def load_scanner(detector: Pack | Path) -> Scanner:
    """Load a pack's detector, or a CenterFace file, to run on one thread."""
    if isinstance(detector, Path):
        from facewright.models.centerface import CenterFace

        return Scanner(partial(_in_tiles, CenterFace(detector, 1).detect, 1280), 0.15, 0.2, 0.5)
    if detector.detector_kind == "yunet":
        return Scanner(
            partial(_in_tiles, Yunet(detector.detector[0], 1).detect, 1280), 0.25, 0.4, 0.7
        )
    if detector.detector_kind == "scrfd":
        return Scanner(
            partial(_in_tiles, Scrfd(detector.detector[0], 1).detect, 640), 0.15, 0.25, 0.5
        )
    return Scanner(partial(_cascade, Mtcnn(detector.detector, 1)), 0.15, 0.5, 0.95)

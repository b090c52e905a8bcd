"""Whole people, whose silhouettes the user supplies: reading them, and replacing them."""

import secrets
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import cast

import cv2
import numpy as np
import PIL.Image
import pyarrow as pa
from numpy.typing import NDArray
from scipy import ndimage

from facewright.arrays import CROP_SIZE, BoolArray, Image
from facewright.data.crops import encode_crop
from facewright.data.faceset import FaceSet, write_faceset
from facewright.data.images import BadImageError, decode_image
from facewright.deid.batches import bare_batch
from facewright.deid.card import read_card
from facewright.deid.ciagan.drawing import body_scene
from facewright.deid.ciagan.runtime import CiaganRuntime
from facewright.deid.mask import MID_GREY
from facewright.deid.targets import SECRET_BYTES
from facewright.errors import UserError
from facewright.progress import progress
from facewright.sources.folder import walk
from facewright.sources.names import is_photo, label_of

People = NDArray[np.int32]
"""(height, width): 0 for the background, and from 1 up for each person."""
Frame = tuple[slice, ...]

_CONTEXT = 0.15
_GROWTH = 0.01
"""Masks are seldom exact, so each grows by this share of its longer side."""


def _as_shown(mask: PIL.Image.Image) -> PIL.Image.Image:
    """Apply a palette that shows a background. Optimisers reorder them, so it need not be 0."""
    if mask.mode != "P":
        return mask
    shown = mask.convert("RGBA")
    pixels = np.asarray(shown)
    background = ~(pixels[..., :3].any(axis=2) & (pixels[..., 3] > 0))
    return shown if background.any() and not background.all() else mask


def _mask_values(file: Path) -> NDArray[np.float64]:
    try:
        with PIL.Image.open(file, formats=["PNG"]) as mask:
            shown = _as_shown(mask)
            values = np.atleast_3d(np.asarray(shown)).astype(np.float64)
            has_alpha = shown.mode in ("LA", "RGBA")
    except FileNotFoundError:
        raise UserError(f"{file}: no such mask. Give each photo a PNG of its people.") from None
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise UserError(f"{file}: not a PNG that can be read. Write the mask again.") from error
    if has_alpha and values[..., -1].min() < 255:  # a cut-out: people are what is not transparent
        return values[..., -1]
    colours = values[..., :-1] if has_alpha else values
    return np.asarray(colours @ 256.0 ** np.arange(colours.shape[2]))


def read_mask(masks: Path, name: str, size_hw: tuple[int, ...]) -> People:
    """Read the mask of the photo `name`. Each connected area of one value but 0 is a person."""
    file = masks / PurePath(name).with_suffix(".png")
    values = _mask_values(file)
    if values.shape != tuple(size_hw):
        raise UserError(
            f"{file}: is {values.shape[1]}x{values.shape[0]}, and its photo, upright, is "
            f"{size_hw[1]}x{size_hw[0]}. Make the mask at the photo's size."
        )
    inside = values > 0
    even = inside & (ndimage.minimum_filter(values, 3) == ndimage.maximum_filter(values, 3))
    people, count = ndimage.label(even)
    if not count:
        return np.asarray(ndimage.label(inside)[0], np.int32)
    # Soft edges and thin parts go to the nearest person.
    nearest = ndimage.distance_transform_edt(~even, return_distances=False, return_indices=True)
    return np.asarray(people[tuple(nearest)] * inside, np.int32)


def _frame(people: People, person: int, box: Frame) -> tuple[Frame, BoolArray]:
    """Give the part of the photo around a person, and their grown silhouette in it."""
    sides = [side.stop - side.start for side in box]
    growth = 1 + int(_GROWTH * max(sides))
    margins = (growth + int(_CONTEXT * side) for side in sides)
    frame = tuple(slice(max(s.start - m, 0), s.stop + m) for s, m in zip(box, margins, strict=True))
    return frame, ndimage.maximum_filter(people[frame] == person, 2 * growth + 1)


def _squared(pixels: Image, silhouette: BoolArray) -> tuple[Image, BoolArray]:
    """Stretch both to a crop. A pixel that holds any of the person is in the silhouette."""
    crop, shares = (
        cv2.resize(each, (CROP_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        for each in (pixels, silhouette.astype(np.float32))
    )
    return cast("Image", crop), shares > 0


def _largest_person(source: Path, masks: Path, name: str) -> tuple[Image, BoolArray] | None:
    try:
        image = decode_image((source / name).read_bytes()).image
    except (OSError, BadImageError) as error:
        raise UserError(f"{source / name}: cannot be read. Replace or remove it.") from error
    people = read_mask(masks, name, image.shape[:2])
    if not people.any():
        return None
    largest = int(np.bincount(people.ravel())[1:].argmax())
    frame, silhouette = _frame(people, 1 + largest, ndimage.find_objects(people)[largest])
    return _squared(image[frame], silhouette)


def read_bodies(source: Path, masks: Path, out: Path) -> tuple[FaceSet, NDArray[np.uint8]]:
    """Store the largest person of each photo in the new folder `out`, to train on.

    `source` has a folder for each person. Also give the silhouettes, row for row, as packed bits.
    """
    for folder in (source, masks):
        if not folder.is_dir():
            raise UserError(f"{folder}: no such folder. Bodies need a folder of each kind.")
    own = masks.resolve()
    names = sorted(name for name in walk(str(source)) if is_photo(name) and label_of(name))
    names = [name for name in names if own not in (source / name).resolve().parents]
    identities = np.unique([label_of(name) for name in names], return_inverse=True)[1]
    silhouettes: list[NDArray[np.uint8]] = []

    def batches() -> Iterator[pa.Table]:
        with progress("Reading bodies", len(names), "photos") as advance:
            for row, name in enumerate(names):
                if body := _largest_person(source, masks, name):
                    silhouettes.append(np.packbits(body[1], axis=1))
                    yield bare_batch(np.array([row]), identities[[row]], [encode_crop(body[0])])
                advance(1)
        if not silhouettes:
            raise UserError(
                f"{source}: no photo in a person's folder has a silhouette in {masks}. Give a "
                "folder for each person, and masks in which people are not black."
            )

    return write_faceset(out, batches(), shards=1), np.array(silhouettes)


class BodyGenerator:
    """Paints a fresh identity into each silhouette of a photo, one after another."""

    def __init__(self, folder: Path) -> None:
        self.card = read_card(folder)
        if self.card.subject != "bodies":
            raise UserError(
                f"{folder}: this generator draws faces, and takes no masks. "
                "Train one for bodies with `facewright train-deid --masks`."
            )
        self._runtime = CiaganRuntime(folder, self.card)

    def replace(self, image: Image, people: People) -> tuple[Image, int]:
        """Give the new photo, and the number of people replaced."""
        boxes = enumerate(ndimage.find_objects(people), start=1)
        frames = [_frame(people, person, box) for person, box in boxes if box]
        image = image.copy()
        # Everybody goes first, so that nobody is part of a neighbour's background.
        for frame, silhouette in frames:
            image[frame][silhouette] = round(MID_GREY)
        for frame, silhouette in frames:
            target = self._runtime.target(secrets.token_bytes(SECRET_BYTES))
            scene = body_scene(*_squared(image[frame], silhouette))
            [body] = self._runtime.paint([scene], target[None])
            enlarged = cv2.resize(body, silhouette.shape[::-1], interpolation=cv2.INTER_CUBIC)
            image[frame][silhouette] = enlarged[silhouette]
        return image, len(frames)

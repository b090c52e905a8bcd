"""Hides the faces in a photo."""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
from PIL import ImageCms

from facewright.anonymize.new_bodies import NewBodies
from facewright.anonymize.new_faces import NewFaces
from facewright.anonymize.outcome import NO_FACE, Concern, Look, Outcome, Tools
from facewright.anonymize.painters import Target, paint
from facewright.anonymize.scanners import Scanner
from facewright.anonymize.search import Found, find_faces, right_way_up, with_hidden_faces
from facewright.arrays import Image
from facewright.data.images import MAX_PIXELS, BadImageError, decode_image
from facewright.errors import UserError
from facewright.files import atomic
from facewright.models.pyramid import Pyramid
from facewright.sources.entries import LARGEST_FILE

PHOTO_FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **dict.fromkeys((".pgm", ".ppm", ".pnm"), "PPM"),
    ".png": "PNG",
    ".webp": "WEBP",
    ".avif": "AVIF",
    ".bmp": "BMP",
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95},
    "WEBP": {"quality": 95},
    "AVIF": {"quality": 90},
    "PNG": {"compress_level": 3},
}
_FAULTS = {
    "not_an_image": "not a photo; convert it to JPEG or PNG",
    "corrupt": "damaged or cut short; use a whole copy",
    "too_large": f"over {MAX_PIXELS:,} pixels or {LARGEST_FILE:,} bytes; reduce it",
}
_TURNED_SIZE, _TURNED_SHARE = 20, 1 / 100


class Photo(NamedTuple):
    """Upright sRGB pixels, which are all that is kept of a file."""

    image: Image
    has_more_frames: bool


def _in_srgb(image: Image, profile: bytes) -> Image:
    """Apply a colour profile. It cannot be passed on: it may name a device, or hold anything."""
    try:
        pixels, srgb = PIL.Image.fromarray(image), ImageCms.createProfile("sRGB")
        return np.asarray(ImageCms.profileToProfile(pixels, io.BytesIO(profile), srgb))
    except ImageCms.PyCMSError:  # damaged, or for grey or inks, which are RGB by now
        return image


def read_photo(file: Path) -> Photo:
    """Decode a photo. The UserError that it raises leaves the file's name to the caller."""
    try:
        if file.stat().st_size > LARGEST_FILE:
            raise BadImageError("too_large")
        data = file.read_bytes()
        image = decode_image(data).image
    except OSError as error:
        raise UserError(f"{error.strerror}; make it readable") from error
    except BadImageError as error:
        raise UserError(_FAULTS[error.reason]) from error
    with warnings.catch_warnings(action="ignore"), PIL.Image.open(io.BytesIO(data)) as opened:
        profile = opened.info.get("icc_profile")
        # A camera's MPO adds only previews and depth maps.
        more = opened.format != "MPO" and getattr(opened, "is_animated", False)
    return Photo(_in_srgb(image, profile) if profile else image, more)


def search_photo(scanner: Scanner, image: Image) -> list[Found]:
    """Find every face in a photo, whichever way up it is."""
    turned = max(_TURNED_SIZE, max(image.shape) * _TURNED_SHARE)
    pyramid = Pyramid(image)
    return with_hidden_faces(scanner, pyramid, find_faces(scanner, pyramid, turned=turned))


def _encode(image: Image, suffix: str) -> bytes:
    """Encode from bare pixels, so that no metadata can come along."""
    kind, data = PHOTO_FORMATS[suffix.lower()], io.BytesIO()
    try:
        PIL.Image.fromarray(image).save(data, kind, **_OPTIONS.get(kind, {}))
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"cannot be written as {kind} ({error}); write it as PNG") from error
    return data.getvalue()


def _hide(
    photo: Photo, canvas: Image, targets: list[Target], suffix: str, tools: Tools
) -> tuple[bytes, set[int]]:
    """Paint and encode, until no face that is not filled matches its original."""
    to_fill: set[int] = set()
    while True:
        image = canvas.copy()
        filled = paint(image, targets, tools.painter, to_fill)
        data = _encode(image, suffix)
        painted = [target for target in targets if target.track not in filled]
        if not painted or not tools.judge:
            return data, filled
        faces, written = [target.face for target in painted], decode_image(data).image
        possible, likely = tools.judge.compare(
            tools.judge.embed(photo.image, faces), tools.judge.embed(written, faces)
        )
        matched = {painted[row].track: bool(likely[row]) for row in np.flatnonzero(possible)}
        if not matched:
            return data, filled
        to_fill |= tools.redraw_or_fill(matched)


def anonymize_photo(source: Path, out: Path, tools: Tools) -> Outcome:
    """Write a photo with its faces hidden, unless it is held back."""
    photo = read_photo(source)
    found = search_photo(tools.scanner, photo.image)
    has_face, painter = any(sure for _, sure in found), tools.painter
    canvas, bodies = (
        painter.replace(photo.image) if isinstance(painter, NewBodies) else (photo.image, 0)
    )
    # Some doubtful box turns up in most pictures, and is no sign that the real face was found.
    if not (has_face or bodies or tools.allow_no_face):
        return NO_FACE
    visible = np.zeros(len(found), bool)
    if tools.judge and tools.references is not None:
        faces = [face for face, _ in found]
        certain, _ = tools.judge.recognise(photo.image, faces, tools.references)
        visible = certain & np.array([sure for _, sure in found], bool)
    targets = [
        Target(face, face.box_xyxy, track, seen=True)
        for track, (face, _) in enumerate(found)
        if not visible[track]
    ]
    if isinstance(painter, NewFaces):
        pyramid = Pyramid(photo.image)
        for row, target in enumerate(targets):
            if found[target.track].sure:
                upright = target._replace(face=right_way_up(tools.scanner, pyramid, target.face))
                targets[row] = upright._replace(shape=painter.study(photo.image, upright))
    data, filled = _hide(photo, canvas, targets, out.suffix, tools)
    instead = len(filled) if painter else 0
    with atomic(out) as partial:
        partial.write_bytes(data)
    concerns: dict[Concern, bool] = {
        "no_face": not (has_face or bodies),
        "left_visible": bool(visible.any()),
        "filled_instead": instead > 0,
        "doubtful_face": not all(sure for _, sure in found),
        "first_frame_only": photo.has_more_frames,
    }
    looks = [Look(concern) for concern, applies in concerns.items() if applies]
    return Outcome(
        covered=len(targets),
        bodies=bodies,
        filled=instead,
        left_visible=int(visible.sum()),
        looks=looks,
    )

"""Fits the prior to training faces, by least squares."""

import cv2
import numpy as np
from numpy.typing import NDArray

from facewright.arrays import CROP_SIZE, BoolArray, FloatArray, IntArray
from facewright.data.faceset import FaceSet
from facewright.deid.batches import spans
from facewright.deid.ciagan.drawing import DRAWN, depth_in_face, fixed_point, smoothstep
from facewright.deid.ciagan.lighting import to_log
from facewright.deid.ciagan.prior import LOWER_LIP, Prior, texture_terms
from facewright.deid.ciagan.warping import triangulate, warp
from facewright.models.landmarks68 import INNER_LIPS, MIRRORED

_POSES = 6
_SHAPE_STRENGTH, _EYELID_STRENGTH = 1.6, 0.7
"""A regression explains only part of how people differ, so its faces would be too alike.
But eyes that strong would be slits."""
_LANDMARK_NOISE = 0.5
_RIDGE_FACES = 30.0
"""What is fitted to few faces is drawn towards the average one."""
_LIPS_APART = 3.0
_SKIN = (slice(58, 80), slice(34, 78))
_BRIDGE = (slice(42, 60), slice(52, 60))
_UNDER_EYES = (slice(59, 72), [*range(30, 44), *range(68, 82)])
_BARE_SHARE = 0.65
_SHARPENING, _OWN_COLOUR, _FLATTENING = 0.8, 0.55, 0.4

Doubles = NDArray[np.float64]


def mirrored(shapes: FloatArray) -> FloatArray:
    """Give the landmarks of the mirrored crops."""
    return np.asarray(shapes[:, MIRRORED] * (-1, 1) + (CROP_SIZE - 1, 0), np.float32)


def _fit_poses(offsets: Doubles, people: IntArray) -> tuple[Doubles, Doubles]:
    """Give the main ways in which one person's landmarks vary, and the matrix that reads them."""
    _, person, sizes = np.unique(people, return_inverse=True, return_counts=True)
    centres = np.zeros((len(sizes), offsets.shape[1]))
    np.add.at(centres, person, offsets / sizes[person, None])
    within = offsets - centres[person]
    variances, axes = np.linalg.eigh(within.T @ within / (len(offsets) - len(sizes)))
    poses = (axes * np.sqrt(variances.clip(min=1e-6))).T[-_POSES:]
    # Generalised least squares: a direction in which people differ counts for little.
    drawn = np.stack([2 * DRAWN, 2 * DRAWN + 1], axis=1).ravel()
    variances, axes = np.linalg.eigh(np.cov(offsets.T) - poses.T @ poses)
    rest = (axes * (variances.clip(min=0) + _LANDMARK_NOISE**2) @ axes.T)[np.ix_(drawn, drawn)]
    weighted = np.linalg.solve(rest, poses[:, drawn].T)
    return poses, weighted @ np.linalg.inv(poses[:, drawn] @ weighted + 0.1 * np.eye(_POSES))


def _solve(terms: FloatArray, products: FloatArray, free: int) -> FloatArray:
    ridge = np.where(np.arange(terms.shape[1]) < free, 1e-2, _RIDGE_FACES)
    return np.asarray(np.linalg.inv(terms.T @ terms + np.diag(ridge)), np.float32) @ products


def _stronger(looks: FloatArray) -> FloatArray:
    points = looks.reshape(len(looks), -1, 2)
    stronger = _SHAPE_STRENGTH * points
    for eye in (slice(36, 42), slice(42, 48)):
        lids = points[:, eye] - points[:, eye].mean(1, keepdims=True)
        stronger[:, eye] -= (_SHAPE_STRENGTH - _EYELID_STRENGTH) * lids
    return stronger.reshape(looks.shape)


def _frames(texture: FloatArray) -> float:
    """Measure the edges that glasses leave across the nose and under the eyes."""
    edges = np.diff(texture[..., 1], axis=0)
    return float(abs(edges[_BRIDGE].mean(1)).max() + abs(edges[_UNDER_EYES]).max(0).mean())


def _regress(textures: NDArray[np.float16], terms: FloatArray, weights: FloatArray) -> FloatArray:
    """Fit (terms, 112, 112, 3) to textures and their mirror images, whose terms are `terms[1]`."""
    scaled = terms * weights[:, None]
    products = np.zeros((2, terms.shape[2], *textures.shape[1:]), np.float32)
    for part in spans(len(textures)):
        weighted = (scaled * weights[:, None])[:, part].mT
        products += np.tensordot(weighted, textures[part].astype(np.float32), 1)
    summed = (products[0] + products[1, :, :, ::-1]).reshape(terms.shape[2], -1)
    return _solve(np.concatenate(scaled), summed, free=1).reshape(products.shape[1:])


def _subdued(textures: FloatArray) -> FloatArray:
    """Keep nearer to the skin's hue. The opposite of lipstick is green, and so are pale teeth."""
    greys = textures.mean(3, keepdims=True)
    return np.asarray(greys + _OWN_COLOUR * (textures - greys))


def _level(fitted: FloatArray, flat: FloatArray, impersonal: int) -> None:
    """Take out broad shading, in place. Light is matched at the rim, so a rim that is dark from
    an identity's hair, or from a flash's fall-off, would make the whole face too bright."""
    depth = depth_in_face(flat)[..., None]
    inner, skin = smoothstep((depth - 3) / 8), smoothstep(depth / 3)

    def broad(texture: FloatArray, weights: FloatArray, sigma: float) -> FloatArray:
        total, weight = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (texture * weights, weights))
        return np.asarray(total / (weight[..., None] + 1e-6))

    fitted[0] -= _FLATTENING * broad(fitted[0], skin, 8).mean(2, keepdims=True)
    for texture in fitted[impersonal:]:
        texture[:] = inner * (texture - broad(texture, inner, 14))


def _fit_textures(
    prior: Prior, faces: FaceSet, shapes: FloatArray, codes: FloatArray
) -> FloatArray:
    textures = np.empty((len(faces), CROP_SIZE, CROP_SIZE, 3), np.float16)
    frames, tones = np.empty(len(faces)), np.empty((len(faces), 3), np.float32)
    for rows in (np.arange(len(faces))[part] for part in spans(len(faces))):
        for row, crop in zip(rows, faces.crops(rows), strict=True):
            flat = to_log(warp(crop.astype(np.float32), shapes[row], prior.flat, prior.triangles))
            tones[row], frames[row] = flat[_SKIN].mean((0, 1)), _frames(flat)
            textures[row] = flat - tones[row]
    # A share of a pair of glasses is a ghost, so faces that may have them are left out.
    bare = np.flatnonzero(frames <= np.quantile(frames, _BARE_SHARE))
    textures, both = textures[bare], (shapes, mirrored(shapes))
    terms = np.array(
        [[texture_terms(prior.pose(x[r]), x[r], codes[r]) for r in bare] for x in both]
    )
    fitted = _regress(textures, terms, np.ones(len(bare), np.float32))
    impersonal = len(fitted) - codes.shape[1]
    fitted[impersonal:] = _subdued(fitted[impersonal:])
    # Teeth are learned from open mouths alone, and are the same for everybody.
    mouths = np.zeros_like(fitted)
    mouths[:impersonal] = _regress(textures, terms[..., :impersonal], terms[0, :, 1] ** 3 + 0.02)
    inside = np.zeros((CROP_SIZE, CROP_SIZE), np.float32)
    cv2.fillPoly(inside, [fixed_point(prior.flat[INNER_LIPS])], 1, cv2.LINE_8, 4)
    fitted += cv2.GaussianBlur(inside, (0, 0), 0.5)[..., None] * (_subdued(mouths) - fitted)
    _level(fitted, prior.flat, impersonal)
    # Two warps and an average have each blurred it.
    blurred = np.stack([cv2.GaussianBlur(each, (0, 0), 1.3) for each in fitted])
    fitted += _SHARPENING * (fitted - blurred)
    fitted[0] += tones.mean(0)
    return fitted.reshape(len(fitted), -1)


def fit_prior(faces: FaceSet, shapes: FloatArray, codes: FloatArray, sample: BoolArray) -> Prior:
    """Fit to faces, their landmarks and their identity codes. Somebody must have two faces.

    Textures are held in memory, so only the `sample` gives them.
    """
    both = np.concatenate([shapes, mirrored(shapes)])
    mean = both.mean(0)
    offsets = (both - mean).reshape(len(both), -1)
    person = np.unique(faces.identities, return_inverse=True)[1]
    poses, reader = _fit_poses(offsets.astype(float), np.concatenate([person, -1 - person]))
    posed = (both - mean)[:, DRAWN].reshape(len(both), -1) @ reader @ poses
    twice = np.vstack([codes, codes])
    looks = _solve(twice, np.asarray(twice.T @ (offsets - posed), np.float32), free=0)
    flat = mean.copy()
    flat[LOWER_LIP, 1] += _LIPS_APART
    bases = np.vstack([poses, _stronger(looks)], dtype=np.float32)
    prior = Prior(mean, reader.astype(np.float32), bases, flat, triangulate(flat), np.empty(0, "f"))
    textures = _fit_textures(prior, faces.select(sample), shapes[sample], codes[sample])
    return prior._replace(textures=textures)

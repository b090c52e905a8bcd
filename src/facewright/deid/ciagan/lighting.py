"""Gives a new face the colour and light of the skin around the mask."""

import cv2
import numpy as np

from facewright.arrays import CROP_SIZE, FloatArray

_COARSE = 28
_DARKEST, _KNEE = 12.0, 215.0
_SPREAD_OF_HUES, _SPREAD_OF_LIGHT = 0.13, 0.35
_FULL_COLOUR = 0.04
_STEPS = np.arange(_COARSE, dtype=np.float32)
_BLURS = [
    (np.float32(share), np.exp(-(((_STEPS[:, None] - _STEPS) / np.float32(reach)) ** 2) / 2))
    for share, reach in ((1, 0.9), (0.03, 2.5), (0.004, 8))
]
"""Near the rim the narrow one rules, so that there is no seam. In the middle, the wide one does."""


def to_log(pixels: FloatArray) -> FloatArray:
    """Give the scale on which light and skin tone add to a face, instead of multiplying it."""
    return np.asarray(np.log(pixels.clip(min=0) + np.float32(_DARKEST)))


def _coarse(image: FloatArray) -> FloatArray:
    return np.asarray(cv2.resize(image, (_COARSE,) * 2, interpolation=cv2.INTER_AREA))


def _hue(colours: FloatArray) -> FloatArray:
    return np.asarray(colours @ (np.eye(3, dtype=np.float32) - np.float32(1 / 3)))


def _like_skin(light: FloatArray, weights: FloatArray) -> FloatArray:
    """Weigh down the cells of hair, hats and hands: those unlike both skin and most of the rim."""
    hue, level = _hue(light), light.mean(2)
    # Hair and shadows are darker than skin far more often than anything is brighter.
    weights = weights * np.exp(level.clip(-2, 0.2)) / (1 + (hue**2).sum(2) / 0.2**2)
    kept = weights
    for _ in range(3):
        usual = np.tensordot(kept, light, 2) / (kept.sum() + 1e-12)
        odd = ((hue - _hue(usual)) ** 2).sum(2) / _SPREAD_OF_HUES**2
        kept = weights / (1 + odd + ((level - usual.mean()) / _SPREAD_OF_LIGHT) ** 2) ** 2
    return np.asarray(kept)


def _within_range(pixels: FloatArray) -> FloatArray:
    """Roll highlights off and keep their hue. Red would clip first, and turn skin yellow."""
    red, green, blue = pixels.transpose(2, 0, 1)
    peak = np.maximum(np.maximum(red, green), blue).clip(min=_KNEE)
    rolled = _KNEE + (255 - _KNEE) * np.tanh((peak - _KNEE) / (255 - _KNEE))
    return np.asarray(pixels.clip(min=0) * (rolled / peak)[..., None])


def relight(face: FloatArray, photo: FloatArray, rim: FloatArray) -> FloatArray:
    """Turn a face in logarithms into pixels, reading the photo only where `rim` has weight."""
    seen, weights = to_log(photo), _coarse(rim) + np.float32(1e-9)
    colours, drawn = (_coarse(x * rim[..., None]) / weights[..., None] for x in (seen, face))
    # A grey photo gets a grey face.
    colourful = np.tensordot(weights, abs(_hue(colours)), 2).mean() / weights.sum() / _FULL_COLOUR
    light, lost = colours - drawn, np.float32(1 - min(colourful, 1))
    kept = _like_skin(light + lost * (_hue(drawn) - _hue(colours)), weights)
    planes = np.vstack([(light + lost * _hue(drawn)).transpose(2, 0, 1) * kept, kept[None]])
    spread = np.sum([share * blur @ planes @ blur for share, blur in _BLURS], axis=0)
    field = (spread[:3] / (spread[3] + 1e-20)).transpose(1, 2, 0)
    field = cv2.resize(field, (CROP_SIZE,) * 2, interpolation=cv2.INTER_LINEAR)
    return _within_range(np.exp(face - lost * _hue(face) + field) - np.float32(_DARKEST))

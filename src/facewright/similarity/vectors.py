"""Unit vectors and their means."""

import numpy as np

from facewright.arrays import Embeddings, FloatArray


def normalise(vectors: FloatArray) -> Embeddings:
    """Scale each row to unit length. A zero row stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(norms, np.finfo(np.float32).tiny), np.float32)

"""The keyed rotation of identity vectors. It is pseudonymisation, not anonymisation.

It keeps every angle between two faces, and so needs no labels. For the same reason, about as many
known pairs of an original and its pseudonym as it has dimensions give it away.
"""

import hmac
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard

from facewright.arrays import FloatArray

VERSIONS = range(1, 11)
_MOST_TRACE = 0.25


def orthogonal_base(dims: int, generator: np.random.Generator) -> NDArray[np.float64]:
    """Orthogonalise a Hadamard matrix with noise on its diagonal.

    Its rows and columns are first shuffled and signed, which leaves it a Hadamard matrix.
    Sylvester's own is symmetric, so its even powers would be near the identity. Where `dims` is
    no power of two, a corner of the next larger one serves.
    """
    order = 1 << (dims - 1).bit_length()
    rows, columns = (generator.permutation(order)[:dims] for _ in range(2))
    signs = np.outer(*generator.choice([-1.0, 1.0], (2, dims)))
    noisy = hadamard(order)[np.ix_(rows, columns)] * signs + np.diag(generator.normal(size=dims))
    base, triangle = np.linalg.qr(noisy)
    # Gram-Schmidt's signs, which LAPACK builds need not agree on.
    return np.asarray(base * np.sign(np.diag(triangle)), np.float64)


def rotation(key: bytes, version: int, dims: int) -> FloatArray:
    """Give the (dims, dims) matrix of a version k: a keyed base, applied 3k + 4 times."""
    if version not in VERSIONS:
        raise ValueError(f"expected a version from 1 to {VERSIONS[-1]}, got {version}")
    for attempt in count():
        # A base of its own for each version: one power of a matrix would betray the others.
        seed = hmac.digest(key, f"rotation\0{version}\0{attempt}".encode(), "sha256")
        base = orthogonal_base(dims, np.random.default_rng(int.from_bytes(seed)))
        matrix = np.linalg.matrix_power(base, 3 * version + 4)
        # trace / dims is the mean cosine of a face to its pseudonym. Either sign would be a leak.
        if abs(np.trace(matrix)) <= _MOST_TRACE:
            break
    return matrix.astype(np.float32)

"""Names for the arrays that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

CROP_SIZE = 112

BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float32]

Image = NDArray[np.uint8]
"""(height, width, 3), RGB."""

Crops = NDArray[np.uint8]
"""(faces, 112, 112, 3), RGB, aligned to the ArcFace template."""

Embeddings = NDArray[np.float32]
"""(faces, dim). Each row has unit length, or is all zeros where there was no face."""

"""CenterFace (Xu et al., arXiv 1911.03599), from an ONNX file such as the one in `deface`."""

from pathlib import Path

import cv2
import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from facewright.arrays import Image
from facewright.errors import UserError
from facewright.models.boxes import Face, suppress
from facewright.models.convert_onnx import with_any_image_size
from facewright.models.runtime import RUNTIME_ERRORS, open_session

_STRIDE, _MULTIPLE = 4, 32
_OVERLAP = 0.3


class CenterFace:
    """A single-shot detector that marks each face's centre on a heat map."""

    def __init__(self, file: Path, threads: int) -> None:
        try:
            self._session = open_session(with_any_image_size(file).SerializeToString(), threads)
            self._input = self._session.get_inputs()[0].name
            self.detect(np.zeros((_MULTIPLE, _MULTIPLE, 3), np.uint8), least=0)
        except (*RUNTIME_ERRORS, DecodeError, OSError, ValueError, IndexError) as error:
            raise UserError(
                f"{file}: cannot be run as a CenterFace detector: {str(error).strip()}. Give an "
                "ONNX file whose outputs are a heat map, sizes, offsets and landmarks, such as "
                "centerface.onnx in the deface package."
            ) from error

    def detect(self, image: Image, least: float) -> list[Face]:
        """Run the network once, on an image as it is."""
        height, width = image.shape[:2]
        padded = np.pad(image, ((0, -height % _MULTIPLE), (0, -width % _MULTIPLE), (0, 0)))
        pixels = padded.transpose(2, 0, 1)[None].astype(np.float32, order="C")
        heat, *maps = self._session.run(None, {self._input: pixels})
        peaks = cv2.dilate(heat[0, 0], np.ones((3, 3), np.uint8)) == heat[0, 0]
        rows, columns = np.nonzero(peaks & (heat[0, 0] >= least))
        # The network gives y before x.
        log_sizes, offsets, points = (output[0][:, rows, columns].T for output in maps)
        sizes = np.exp(log_sizes[:, ::-1]) * _STRIDE
        centres = (np.stack([columns, rows], axis=1) + offsets[:, ::-1] + 0.5) * _STRIDE
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2], dtype=np.float32)
        landmarks = points.reshape(len(rows), 5, 2)[..., ::-1] * sizes[:, None] + boxes[:, None, :2]
        scores = heat[0, 0, rows, columns]
        kept = suppress(boxes, scores, _OVERLAP)
        return [Face(boxes[i], landmarks[i], float(scores[i])) for i in kept]

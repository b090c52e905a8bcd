"""The peer of `embed.py`: dlib's usual pipeline. It needs only dlib and NumPy.

python embed_dlib.py SOURCE MODELS OUT
"""

import json
import sys
from pathlib import Path

import dlib
import numpy as np


def main(source: Path, models: Path, out: Path) -> None:
    detect = dlib.get_frontal_face_detector()
    place = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
    network = dlib.face_recognition_model_v1(
        str(models / "dlib_face_recognition_resnet_model_v1.dat")
    )
    vectors = []
    for file in sorted(source.glob("*/*")):
        image = dlib.load_rgb_image(str(file))
        if boxes := detect(image, 1):
            largest = max(boxes, key=lambda box: box.area())
            vector = network.compute_face_descriptor(image, place(image, largest))
            vectors.append(np.array(vector, np.float32))
    np.save(out, vectors)
    print(json.dumps({"faces": len(vectors)}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

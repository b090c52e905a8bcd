"""`anonymize` with stand-ins for YuNet and SCRFD. This shows nothing about the real weights."""

import av
import numpy as np
import onnx
import PIL.Image
import pytest

from facewright.anonymize.painters import FILL
from facewright.jobs.anonymize import anonymize
from facewright.models import packs
from facewright.models.convert_onnx import with_any_image_size

from .test_insightface_pack import write_scrfd


@pytest.fixture(params=["yunet", "scrfd"])
def face_colour(request, opencv_models, tmp_path, monkeypatch):
    """Make a stand-in the default pack's detector, and give the colour that it takes for a face."""
    file, is_yunet = tmp_path / "detector.onnx", request.param == "yunet"
    if is_yunet:
        onnx.save(with_any_image_size(opencv_models[0]), file)
    else:
        write_scrfd(file)
    pack = packs.Pack("stand-in", request.param, (file,), opencv_models[1], ())
    monkeypatch.setattr(packs, "_opencv", lambda: pack)
    return (0, 0, 255) if is_yunet else (255, 0, 0)


def test_faces_on_both_sides_of_a_tiles_edge_are_filled(face_colour, tmp_path):
    image = np.full((64, 1400, 3), 200, np.uint8)
    for left in (8, 632, 1272):
        image[24:40, left : left + 16] = face_colour
    PIL.Image.fromarray(image).save(tmp_path / "in.png")
    result = anonymize(tmp_path / "in.png", tmp_path / "out.png", workers=1).to_json()
    out = np.asarray(PIL.Image.open(tmp_path / "out.png"))
    assert (result["detector"], result["recogniser"]) == ("stand-in", None)
    assert (out[(image == face_colour).all(axis=2)] == FILL).all()
    assert (out[:, 200:400] == 200).all()


def test_a_blurred_video_is_checked_by_the_offline_recogniser(face_colour, tmp_path):
    image = np.full((96, 320, 3), 200, np.uint8)
    image[32:48, 32:48] = face_colour
    with av.open(str(tmp_path / "in.mkv"), "w") as clip:
        stream = clip.add_stream("ffv1", 25, width=320, height=96)
        for frame in [av.VideoFrame.from_ndarray(image, "rgb24") for _ in range(2)] + [None]:
            clip.mux(stream.encode(frame))
    result = anonymize(tmp_path / "in.mkv", tmp_path / "out.mp4", "blur", workers=1).to_json()
    assert (result["recogniser"], result["frames"]) == ("offline", 2)
    with av.open(str(tmp_path / "out.mp4")) as clip:
        for frame in clip.decode(video=0):
            out = frame.to_ndarray(format="rgb24").astype(int)
            assert abs(out[32:48, 32:48] - face_colour).max(axis=2).min() > 50
            assert abs(out[:, 240:] - 200).max() < 8

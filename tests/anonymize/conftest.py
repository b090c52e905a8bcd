from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from facewright.anonymize.painters import FILL
from facewright.demo.orl import orl_photos


class Studio:
    """Puts ORL heads into pictures and clips, and says what has become of them."""

    def __init__(self):
        self.people = list(orl_photos().values())

    def head(self, person, shot=0):
        return self.people[person][shot][32:-32, 32:-32]

    def picture(self, *heads, size_wh=(240, 144), seed=0):
        """Each head is (person, left, top), and may reach outside the picture."""
        blotches = np.random.default_rng(seed).integers(130, 250, (3, 4, 3), np.uint8)
        image = np.pad(cv2.resize(blotches, size_wh), ((120, 120), (120, 120), (0, 0)))
        for person, left, top in heads:
            image[120 + top : 232 + top, 120 + left : 212 + left] = self.head(person)
        return image[120:-120, 120:-120].copy()

    def features(self, image, left, top):
        """Cut out the eyes, nose and mouth of the head placed there."""
        return image[max(top + 40, 0) : top + 100, max(left + 20, 0) : left + 72].astype(int)

    def is_filled(self, image, left, top):
        return np.abs(self.features(image, left, top) - FILL).max() < 12

    def film(self, file, images, milliseconds=None, sound=None, turn=0, codec="libx264"):
        with av.open(str(file), "w") as out:
            out.metadata.update(title="SECRET", location="+48.8584+002.2945/")
            video = out.add_stream(codec, 25, {"crf": "12", "preset": "ultrafast"})
            video.height, video.width = images[0].shape[:2]
            video.pix_fmt = "yuv444p" if video.width % 2 else "yuv420p"
            video.time_base = video.codec_context.time_base = Fraction(1, 1000)
            video.metadata["handler_name"] = "SECRET"
            if turn:
                video.set_display_rotation(turn)
            if sound:
                audio = out.add_stream(sound, 48_000, layout="mono")
                audio.metadata["handler_name"] = "SECRET"
                tone = np.sin(np.arange(48_000 * len(images) // 25, dtype=np.float32) / 20) / 2
                samples = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
                samples.rate, samples.pts = 48_000, 0
                out.mux([*audio.encode(samples), *audio.encode(None)])
            for index, image in enumerate(images):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
                frame.pts = milliseconds[index] if milliseconds else 40 * index
                frame.time_base = Fraction(1, 1000)
                out.mux(video.encode(frame))
            out.mux(video.encode(None))
        return file

    def watch(self, file):
        with av.open(str(file)) as clip:
            return [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]


@pytest.fixture(scope="session")
def studio():
    return Studio()


@pytest.fixture
def run():
    from facewright.jobs.anonymize import anonymize

    return lambda *paths, **options: anonymize(
        *paths, **{"models": "offline", "workers": 1} | options
    ).to_json()

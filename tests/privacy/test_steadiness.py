import numpy as np
import pytest

from facewright.models.detect import load_detector
from facewright.models.embed import Recogniser
from facewright.privacy.clips import moving, write_clip
from facewright.privacy.linkage import match_threshold
from facewright.privacy.steadiness import steadiness, steps


@pytest.mark.parametrize(
    ("change", "flicker", "continuity"),
    [
        (lambda at, own, other: own, (0, 0), 1),
        (lambda at, own, other: own // 2 + np.uint8(20 * (at % 2)), (16, 20), 1),
        (lambda at, own, other: other, (-1, 1), 1),
        (lambda at, own, other: other if at < 5 else own, (1, 10), 8 / 9),
        (lambda at, own, other: own * np.uint8(at != 5), (10, 99), 7 / 9),
    ],
    ids=["unchanged", "flashing", "a steady new face", "an identity switch", "a lost frame"],
)
def test_flicker_and_continuity_see_what_was_planted(
    change, flicker, continuity, few, offline_pack, tmp_path
):
    faces, embeddings = few
    own, other = (list(moving(crop)) for crop in faces.crops(np.array([0, 3])))
    write_clip(iter(own), source := tmp_path / "source.mkv")
    write_clip(map(change, range(len(own)), own, other), out := tmp_path / "out.mkv")
    followed = steps(source, out, load_detector(offline_pack), Recogniser(offline_pack.recogniser))
    found = steadiness([list(followed)], match_threshold(embeddings, faces.identities, 1e-3))
    assert flicker[0] <= found["flicker"].value <= flicker[1]
    assert found["continuity"].value == pytest.approx(continuity)

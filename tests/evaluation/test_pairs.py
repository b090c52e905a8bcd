import json
import shutil
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from facewright.errors import UserError
from facewright.evaluation import pairs
from facewright.evaluation.pairs import evaluate_pairs


@pytest.fixture
def images(orl_source, tmp_path):
    for number, person in enumerate(sorted(orl_source.iterdir())[:10]):
        (tmp_path / "images" / f"p{number}").mkdir(parents=True)
        for shot, photo in enumerate(sorted(person.iterdir())[:2]):
            shutil.copy(photo, tmp_path / "images" / f"p{number}" / f"{shot}.png")
    return tmp_path / "images"


@pytest.fixture
def pair_list(tmp_path):
    rows = [f"p{n}/0.png,p{n}/1.png,1\np{n}/0.png,p{(n + 1) % 10}/0.png,0\n" for n in range(10)]
    (tmp_path / "pairs.csv").write_text("".join(rows))
    return tmp_path / "pairs.csv"


def test_real_faces_are_verified_and_each_is_embedded_once(images, pair_list, offline_pack):
    with patch.object(pairs, "embed_photos", wraps=pairs.embed_photos) as embed:
        result = evaluate_pairs(images, pair_list, offline_pack, workers=1)
    assert sorted(embed.call_args.args[0]) == sorted(images.glob("*/*.png"))
    assert result.accuracy >= 0.95
    assert result.tar_at_far == {"1e-1": 1.0}
    assert (result.failed_pairs, len(result.fold_accuracies)) == (0, 10)
    assert json.loads(json.dumps(result.to_json(), allow_nan=False)) == result.to_json()


def test_photos_without_a_face_are_errors_and_are_reported(images, pair_list, offline_pack):
    cv2.imwrite(str(images / "p3/0.png"), np.zeros((100, 100), np.uint8))
    (images / "p7/1.png").write_bytes(b"not a picture")
    result = evaluate_pairs(images, pair_list, offline_pack, workers=1)
    assert (result.failed_pairs, list(result.failed_photos.values())) == (4, [1, 1])
    assert 0.75 <= result.accuracy <= 0.8 + 1e-9
    assert result.tar_at_far == {"1e-1": 0.8}


def test_the_central_face_wins_over_a_larger_bystander(images, pair_list, offline_pack):
    bystander = cv2.resize(cv2.imread(str(images / "p0/0.png")), (234, 264))
    for photo in images.glob("*/1.png"):
        scene = np.full((264, 640, 3), 60, np.uint8)
        scene[44:220, 242:398] = cv2.resize(cv2.imread(str(photo)), (156, 176))
        scene[:, :234] = bystander
        cv2.imwrite(str(photo), scene)
    assert evaluate_pairs(images, pair_list, offline_pack, workers=1).accuracy >= 0.95


def test_a_missing_photo_stops_before_any_embedding(images, pair_list, offline_pack):
    (images / "p9/1.png").unlink()
    with patch.object(pairs, "embed_photos") as embed, pytest.raises(UserError, match="line 19"):
        evaluate_pairs(images, pair_list, offline_pack)
    embed.assert_not_called()

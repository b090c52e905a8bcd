import json
import pickle
import shutil
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from facewright.errors import UserError
from facewright.evaluation import embedding
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.pair_lists import read_pair_list
from facewright.evaluation.pair_photos import pair_faces
from facewright.ingest.folder import embed_source
from facewright.jobs.evaluate_lists import Stored, evaluate_pairs

QUICK = EvaluateConfig(resamples=100)


def score(*arguments, **options):
    return evaluate_pairs(*arguments, config=QUICK, workers=1, **options).to_json()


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
    with patch.object(embedding, "extract", wraps=embedding.extract) as embed:
        result = score(pair_list, offline_pack, images)
    assert embed.call_count == 20
    assert result["accuracy"] >= 0.95
    assert result["tar_at_far"] == {"1e-1": 1.0}
    assert (result["failed_pairs"], len(result["fold_accuracies"])) == (0, 10)
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_photos_without_a_face_are_errors_and_are_reported(images, pair_list, offline_pack):
    cv2.imwrite(str(images / "p3/0.png"), np.zeros((100, 100), np.uint8))
    (images / "p7/1.png").write_bytes(b"not a picture")
    result = score(pair_list, offline_pack, images)
    assert (result["failed_pairs"], list(result["failures"].values())) == (4, [1, 1])
    assert 0.75 <= result["accuracy"] <= 0.8 + 1e-9
    assert result["tar_at_far"] == {"1e-1": 0.8}


def test_the_central_face_wins_over_a_larger_bystander(images, pair_list, offline_pack):
    bystander = cv2.resize(cv2.imread(str(images / "p0/0.png")), (234, 264))
    for photo in images.glob("*/1.png"):
        scene = np.full((264, 640, 3), 60, np.uint8)
        scene[44:220, 242:398] = cv2.resize(cv2.imread(str(photo)), (156, 176))
        scene[:, :234] = bystander
        cv2.imwrite(str(photo), scene)
    assert score(pair_list, offline_pack, images)["accuracy"] >= 0.95


def test_a_missing_photo_stops_before_any_embedding(images, pair_list, offline_pack):
    (images / "p9/1.png").unlink()
    with patch.object(embedding, "extract") as embed, pytest.raises(UserError, match="line 19"):
        score(pair_list, offline_pack, images)
    embed.assert_not_called()


def test_what_embed_wrote_scores_as_the_photos_do(images, pair_list, offline_pack, tmp_path):
    (images / "p7/1.png").write_bytes(b"not a picture")
    embed_source(images, tmp_path / "vectors", offline_pack, workers=1)
    stored = score(pair_list, Stored(tmp_path / "vectors/embeddings.npy"))
    direct = score(pair_list, offline_pack, images)
    for key in ("data", "accuracy", "tar_at_far", "intervals", "failed_pairs", "failed_faces"):
        assert stored[key] == direct[key]
    assert stored["threshold"] == pytest.approx(direct["threshold"], abs=1e-6)


@pytest.mark.parametrize("size_wh", [(112, 112), (160, 160), (96, 112)])
def test_a_bin_of_any_crop_size_scores_as_its_photos_do(
    images, pair_list, offline_pack, tmp_path, size_wh
):
    listed, crops = read_pair_list(pair_list), []
    for face in embedding.benchmark_crops(pair_faces(listed, images), offline_pack, workers=1):
        crop = cv2.imdecode(np.frombuffer(face.crop, np.uint8), cv2.IMREAD_COLOR)
        crop = crop[:, 8:104] if size_wh == (96, 112) else cv2.resize(crop, size_wh)
        crops.append(cv2.imencode(".png", crop)[1].tobytes())
    content = [crops[photo] for photo in listed.pairs.T.ravel()], listed.same.tolist()
    (tmp_path / "set.bin").write_bytes(pickle.dumps(content))
    result = score(tmp_path / "set.bin", offline_pack, flip=True)
    assert (result["faces"], result["people"], result["flip"]) == (20, 10, "yes")
    assert result["accuracy"] >= 0.95
    assert result["tar_at_far"] == {"1e-1": 1.0}


def test_rfw_is_scored_per_group(tmp_path):
    angles = []
    for group, confused in (("African", 4), ("Asian", 2)):
        (tmp_path / "txts" / group).mkdir(parents=True)
        lines = [f"m.{n}\t1\t2\nm.{n}\t1\tm.{n + 1}\t2\n" for n in range(20)]
        (tmp_path / f"txts/{group}/{group}_pairs.txt").write_text("".join(lines))
        angles += [x for n in range(20) for x in (0, 3 if n < confused else 0.1, 0, 1.5)]
    np.save(tmp_path / "E.npy", np.c_[np.cos(angles), np.sin(angles)])
    result = score(tmp_path, Stored(tmp_path / "E.npy"))
    by_group = {name: one["accuracy"] for name, one in result["subsets"].items()}
    assert by_group == pytest.approx({"African": 0.9, "Asian": 0.95})
    assert result["accuracy"] == pytest.approx(0.925)
    assert result["fairness"] == pytest.approx({"ser": 2, "std": 0.025})


def test_rows_are_matched_by_their_paths_in_any_order(pair_list, tmp_path):
    names = [f"photos/p{n}/{shot}.png" for shot in (1, 0) for n in range(10)]
    (tmp_path / "paths.txt").write_text("\n".join(names))
    np.save(tmp_path / "E.npy", np.tile(np.eye(10), (2, 1)))
    assert (
        score(pair_list, Stored(tmp_path / "E.npy", paths=tmp_path / "paths.txt"))["accuracy"] == 1
    )
    with pytest.raises(UserError, match=r"has 20 rows, but 40 are needed.*--paths"):
        score(pair_list, Stored(tmp_path / "E.npy"))


def test_pairs_of_one_kind_are_too_few(test_data, offline_pack):
    result = score(test_data / "formats/small_lfw.bin", offline_pack)
    assert (result["genuine_pairs"], result["impostor_pairs"], result["failed_pairs"]) == (10, 0, 0)
    assert result["unmeasured"]["accuracy"] == "too few pairs"

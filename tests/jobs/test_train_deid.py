import json
import os
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest

from facewright.deid.generator import Generator
from facewright.demo.orl import orl_photos
from facewright.errors import UserError
from facewright.jobs.anonymize import anonymize
from facewright.jobs.train_config import deid_settings
from facewright.jobs.train_deid import train_deid

QUICK = ["deid.steps=3", "deid.batch_size=2", "deid.precision=fp32", "deid.iirc.width=4"]
QUICK += ["deid.ciagan.size=32", "deid.ciagan.width=4"]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Three photos each of eight people, in a folder for each."""
    root = tmp_path_factory.mktemp("people")
    for person, photos in list(orl_photos().items())[:8]:
        (root / str(person)).mkdir()
        for shot, photo in enumerate(photos[:3]):
            PIL.Image.fromarray(photo).save(root / str(person) / f"{shot}.png")
    return root


def train(source, out, *overrides, **options):
    settings = deid_settings(*QUICK, "deid.checkpoint_seconds=0", *overrides)
    return train_deid(source, out, "offline", settings=settings, workers=1, **options)


@pytest.mark.slow
def test_iirc_trains_on_an_album_and_goes_on_after_an_interruption(people, tmp_path):
    (album := tmp_path / "album" / "holiday").mkdir(parents=True)
    for at, photo in enumerate(sorted(people.glob("*/*"))):
        ((album if at % 2 else album.parent) / f"{at}.png").write_bytes(photo.read_bytes())

    def interrupt(step, _):
        if step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(album.parent, out := tmp_path / "G", log=interrupt)
    with pytest.raises(UserError, match="not a generator"):
        Generator(out)
    steps = []
    result = train(album.parent, out, log=lambda step, _: steps.append(step))
    assert (steps, result.metrics["faces"], result.dropped) == ([2, 3], 24, {})
    assert not any(file.is_dir() for file in out.iterdir())
    assert Generator(out).card.guide == result.pack.recogniser_fingerprint
    with pytest.raises(UserError, match="already exists"):
        train(album.parent, out)


def test_masks_need_ciagan_and_a_source_needs_faces(people, tmp_path):
    with pytest.raises(UserError, match="only CIAGAN"):
        train(people, tmp_path / "G", masks=people)
    (tmp_path / "walls").mkdir()
    PIL.Image.new("RGB", (80, 80)).save(tmp_path / "walls" / "wall.png")
    with pytest.raises(UserError, match="no face was found"):
        train(tmp_path / "walls", tmp_path / "G")
    assert not list(tmp_path.glob("G/*"))


@pytest.mark.slow
def test_bodies_are_learnt_and_replaced_within_their_masks(people, tmp_path):
    masks, photos = tmp_path / "masks", sorted(people.glob("*/*"))
    mask = np.zeros(np.asarray(PIL.Image.open(photos[0])).shape[:2], np.uint8)
    mask[28:-20, 24:-24] = 255
    for photo in photos:
        (masks / photo.parent.name).mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(mask).save(masks / photo.relative_to(people))
    trained = train(people, tmp_path / "G", "deid=ciagan_small", masks=masks)
    assert trained.subject == "bodies"

    source, own = photos[0].parent, masks / photos[0].parent.name
    (own / "1.png").unlink()
    PIL.Image.fromarray(mask * (np.arange(mask.shape[1]) < 40)).save(own / "2.png")
    options = {"generator": trained.generator, "masks": own, "models": "offline", "workers": 1}
    result = anonymize(source, tmp_path / "out", **options).to_json()
    assert [file["path"] for file in result["held_back"]] == ["1.png"]
    assert result["bodies"] == 2
    assert {"path": "2.png", "concern": "filled_instead"} in [
        {key: look[key] for key in ("path", "concern")} for look in result["review"]
    ]
    old, new = (
        np.asarray(PIL.Image.open(of / "0.png").convert("RGB")) for of in (source, tmp_path / "out")
    )
    assert (old != new).any(axis=2)[mask > 0].mean() > 0.95


@pytest.mark.slow
def test_the_command_is_tracked_and_its_generator_hides_faces(people, tmp_path):
    from mlflow import MlflowClient

    uri = f"sqlite:///{tmp_path}/mlflow.db"
    command = [sys.executable, "-m", "facewright", "train-deid", people, "--out", "G", "--json"]
    done = subprocess.run(
        [*command, "--models", "offline", "--workers", "1", "--method", "ciagan", *QUICK],
        capture_output=True,
        env=os.environ | {"MLFLOW_TRACKING_URI": uri},
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    client = MlflowClient(uri)
    (run,) = client.search_runs([client.get_experiment_by_name("facewright").experiment_id])
    assert json.loads(done.stdout)["method"] == run.data.params["deid.method"] == "ciagan"
    photo, out = min(people.glob("*/*")), tmp_path / "out.png"
    result = anonymize(photo, out, generator=tmp_path / "G", models="offline", workers=1)
    assert result.to_json()["method"] == "ciagan"
    old, new = (
        np.asarray(PIL.Image.open(file).convert("RGB"))[75:125, 55:100] for file in (photo, out)
    )
    assert (old != new).mean() > 0.9

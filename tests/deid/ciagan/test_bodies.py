import cv2
import numpy as np
import PIL.Image
import pytest

from facewright.deid.ciagan.bodies import BodyGenerator, read_bodies, read_mask
from facewright.deid.ciagan.training import train_ciagan
from facewright.deid.generator import Generator
from facewright.errors import UserError

SIZE = (120, 160)


def figure(x, height=90):
    mask = np.zeros(SIZE, np.uint8)
    cv2.ellipse(mask, (x, 70), (14, height // 2), 0, 0, 360, 255, -1)
    return mask


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.fromarray(pixels).save(path)


@pytest.fixture(scope="module")
def street(tmp_path_factory):
    """Drawn figures on blue: six people, each in a red of their own, and a small bystander."""
    root = tmp_path_factory.mktemp("street")
    for person in range(6):
        for shot in range(3):
            mask = figure(30 + 20 * shot)
            photo = np.where(mask[..., None], (250, 30 * person, 20), (20, 40, 200)).astype("B")
            save(root / "photos" / f"p{person}" / f"{shot}.jpg", photo)
            save(root / "masks" / f"p{person}" / f"{shot}.png", mask | figure(140, 20))
    return root / "photos", root / "masks"


def test_the_largest_person_is_stored_with_their_own_silhouette(street, tmp_path):
    bodies, silhouettes = read_bodies(*street, tmp_path / "bodies")
    assert np.bincount(bodies.identities).tolist() == [3] * 6
    red = bodies.crops(np.arange(18))[..., 0] > 130
    inside = np.unpackbits(silhouettes, axis=2) > 0
    assert not (red & ~inside).any()
    assert red.sum() > 0.75 * inside.sum()


TWO = figure(30) | figure(100)


@pytest.mark.parametrize(
    "mask",
    [
        TWO,
        TWO > 0,
        cv2.GaussianBlur(TWO, (0, 0), 1),
        np.maximum(figure(30) // 255, figure(50) // 127),
        (TWO // 255).astype(np.uint16) * 256,
        np.dstack([figure(30), figure(50), 0 * TWO]) * (figure(30) != figure(50))[..., None],
        np.dstack([0 * TWO] * 3 + [TWO]),
    ],
    ids=["binary", "one bit", "soft", "touching", "16 bits", "colours", "cut-out"],
)
def test_masks_of_every_kind_give_their_people(mask, tmp_path):
    save(tmp_path / "a.b.png", mask)
    people = read_mask(tmp_path, "a.b.jpg", SIZE)
    assert people.max() == 2
    assert np.array_equal(people > 0, np.atleast_3d(mask).any(2))


@pytest.mark.parametrize(
    ("palette", "background", "options"),
    [
        ([255] * 3 + [0] * 3, 1, {}),
        ([255] * 3 + [90] * 3, 1, {"transparency": 1}),
        ([68, 1, 84, 253, 231, 37], 0, {}),
        ([0] * 6, 0, {}),
    ],
    ids=["black is second", "cut-out", "no black", "all black"],
)
def test_a_palette_is_read_as_it_shows_or_else_by_index(palette, background, options, tmp_path):
    mask = PIL.Image.fromarray(np.where(TWO, 1 - background, background).astype(np.uint8))
    mask.putpalette(palette)
    mask.save(tmp_path / "a.png", **options)
    assert np.array_equal(read_mask(tmp_path, "a.jpg", SIZE) > 0, TWO > 0)


def test_a_missing_damaged_or_misfit_mask_is_named(tmp_path):
    save(tmp_path / "small.png", TWO[:60])
    (tmp_path / "cut.png").write_bytes((tmp_path / "small.png").read_bytes()[:60])
    for name, cause in {"gone": "no such mask", "cut": "not a PNG", "small": "160x60"}.items():
        with pytest.raises(UserError, match=f"{name}.png.*{cause}"):
            read_mask(tmp_path, f"{name}.jpg", SIZE)


def test_photos_in_which_nobody_is_marked_are_refused(tmp_path):
    save(tmp_path / "photos" / "a" / "1.png", TWO)
    save(tmp_path / "masks" / "a" / "1.png", 0 * TWO)
    with pytest.raises(UserError, match="has a silhouette"):
        read_bodies(tmp_path / "photos", tmp_path / "masks", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_generator_of_faces_takes_no_masks(ciagan):
    with pytest.raises(UserError, match="draws faces"):
        BodyGenerator(ciagan[0])


@pytest.mark.slow
def test_the_gan_alone_learns_to_paint_people_into_silhouettes(
    street, brief, tmp_path, monkeypatch
):
    bodies, silhouettes = read_bodies(*street, tmp_path / "bodies")
    weights = {"adversarial_weight": 1, "identity_weight": 1, "reconstruction_weight": 0}
    settings = brief.ciagan.model_copy(update=weights | {"pretraining_share": 0.1})
    config = brief.model_copy(update={"steps": 150, "ciagan": settings})
    logged = []
    train_ciagan(
        bodies,
        silhouettes=silhouettes,
        out=tmp_path / "out",
        config=config,
        log=lambda _, values: logged.append(values.get("pretraining_proxy_nca_loss")),
    )
    first, *_, last = (loss for loss in logged if loss is not None)
    assert last < first - 1
    with pytest.raises(UserError, match="draws bodies"):
        Generator(tmp_path / "out")

    monkeypatch.setattr("secrets.token_bytes", bytes)
    generator, people = BodyGenerator(tmp_path / "out"), (figure(30) // 255 + figure(64) // 127)
    photos = [np.where(people[..., None], x, (20, 40, 200)).astype("B") for x in (0, 255)]
    (new, count), (other, _) = (generator.replace(x, people.astype(np.int32)) for x in photos)
    assert count == 2
    assert np.array_equal(new, other)
    assert np.array_equal(new[:, 90:], photos[0][:, 90:])
    red, _, blue = new[people > 0].mean(0)
    assert red > blue + 80

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from pydantic import ValidationError
from scipy.ndimage import uniform_filter
from sklearn.decomposition import PCA

from facewright.deid.config import DeidConfig, suggest_steps
from facewright.deid.generator import Generator
from facewright.deid.identity_space import fit_space, sample_faces
from facewright.deid.iirc import training
from facewright.deid.iirc.config import IircConfig
from facewright.deid.iirc.losses import identity_losses, roughness, seam, ssim, tone
from facewright.deid.iirc.runtime import GENERATOR_FILE, LINEAR_FILE
from facewright.deid.iirc.training import train_iirc
from facewright.deid.pixels import jitter
from facewright.deid.targets import keyed_secrets
from facewright.errors import UserError
from facewright.models.embed import Recogniser
from facewright.training.batches import to_images

PAPER = Path(__file__).parents[2] / "conf" / "deid" / "iirc_paper.yaml"
WEIGHTS = [name for name in IircConfig.model_fields if name.endswith("_weight")]


class KilledError(Exception):
    pass


def test_identity_vectors_match_scikit_learns_whitening(orl_faces, orl_embeddings):
    embeddings = np.asarray(orl_embeddings)
    ours = fit_space(embeddings, orl_faces.identities, 10).vectors(torch.tensor(embeddings))
    theirs = PCA(10, whiten=True, svd_solver="full").fit_transform(embeddings)
    np.testing.assert_allclose(ours.abs(), np.abs(theirs), atol=1e-2)


def test_sample_caps_a_much_photographed_person():
    identities = np.concatenate([np.zeros(500, np.int64), np.arange(1, 21)])
    assert np.bincount(identities[sample_faces(identities, 0)]).tolist() == [10] + [1] * 20


def test_ssim_matches_the_textbook_formula(few):
    images = to_images(few[0].crops(np.array([0, 1])))
    x, y = (images.mean(1).double().numpy() + 1) / 2

    def local(values):
        return uniform_filter(values, 7)[3:-3, 3:-3]

    mx, my = local(x), local(y)
    covariance, variances = local(x * y) - mx * my, local(x * x + y * y) - mx**2 - my**2
    above = (2 * mx * my + 0.01**2) * (2 * covariance + 0.03**2)
    expected = above / ((mx**2 + my**2 + 0.01**2) * (variances + 0.03**2))
    with torch.autocast("cpu", torch.bfloat16):
        assert ssim(images[:1], images[1:]).item() == pytest.approx(expected.mean(), abs=1e-3)


def test_jitter_moves_pixels_by_a_few_at_most():
    torch.manual_seed(0)
    ramp = torch.arange(112.0).expand(50, 1, 112, 112)
    assert 3 < (jitter(ramp) - ramp).abs().max() <= 4.001


def test_shading_is_not_rough_and_streaks_are():
    ramp = torch.arange(56.0).expand(1, 3, 56, 56)
    assert (roughness(ramp), roughness(ramp % 2)) == (0, 2)


def test_tone_ignores_features_and_minds_a_tint_most():
    grey = torch.zeros(1, 3, 56, 56)
    stripes, tint = grey + torch.arange(56) % 2 - 0.5, torch.tensor([1.0, -1, 1])[:, None, None]
    assert 0 == tone(stripes, grey) < tone(grey + 1, grey) < tone(grey + tint, grey)


def test_only_the_edge_of_a_mask_is_a_seam():
    masks, photos = torch.zeros(2, 1, 1, 56, 56)
    masks[..., 10:46, 10:46] = 1
    middle = torch.zeros_like(masks)
    middle[..., 14:42, 14:42] = 1
    assert (seam(middle, photos, masks), seam(masks, photos, masks)) == (0, 1)


def test_identity_losses_judge_each_branch_and_their_distance(orl_faces, orl_embeddings):
    space = fit_space(np.asarray(orl_embeddings), orl_faces.identities, 48)
    new, own = space.real[:8], space.real[-8:]
    wanted = space.vectors(torch.cat([new, own[:3]]))
    right = identity_losses(space, 3 * torch.cat([new, own[:3]]), wanted, own)
    unchanged = identity_losses(space, torch.cat([own, own[:3]]), wanted, own)
    for name in ("own_identity", "new_identity", "distance"):
        assert right[name].item() == pytest.approx(0, abs=1e-4)
    cosines = torch.cosine_similarity(space.vectors(new), space.vectors(own)).numpy()
    assert unchanged["own_identity"].item() == pytest.approx(0, abs=1e-4)
    assert unchanged["new_identity"].item() == pytest.approx(1 - cosines.mean(), abs=1e-4)
    assert unchanged["distance"].item() == pytest.approx(1 - cosines[:3].mean(), abs=1e-4)
    # A training face is penalised even where it is the target.
    assert right["separation"].item() == pytest.approx(1, abs=0.1)


def test_generator_folder_holds_no_embedding(generator, few):
    files = {GENERATOR_FILE, LINEAR_FILE, "generator.json"}
    assert {file.name for file in generator.iterdir()} == files
    graph = onnx.load(generator / GENERATOR_FILE).graph
    stored = [onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer]
    stored += [array.T for array in np.load(generator / LINEAR_FILE).values()]
    wide = [each.reshape(-1, 128) for each in stored if each.shape[-1:] == (128,)]
    rows = torch.nn.functional.normalize(torch.tensor(np.concatenate(wide)))
    assert (rows.numpy() @ few[1].T).max() < 0.99


def test_a_face_is_known_to_the_network_by_its_pose_alone(generator, few):
    model, crops = Generator(generator), few[0].crops(np.arange(0, 48, 6))
    targets, shapes = model.targets(keyed_secrets(b"key", range(8))), model.runtime.shapes(crops)
    new, masks, _, declined = model.replace(crops, targets)
    assert shapes[0].size == 4
    assert not declined.any()
    hidden = np.zeros(masks.shape, bool)
    hidden[:, 42:62, 30:82] = hidden[:, 62:98, 38:74] = True
    assert (masks[hidden] == 1).all()
    scrambled = np.where(hidden[..., None], np.random.default_rng(0).permutation(crops), crops)
    assert np.array_equal(model.replace(scrambled, targets, shapes).crops, new)
    assert np.array_equal(new[masks == 0], crops[masks == 0])
    assert (masks == 0).mean() > 0.4
    assert np.ptp(new, axis=3).max() <= 1, "a grey photo stays grey"


def test_a_target_is_the_secrets_first_bits(generator):
    [target] = Generator(generator).targets([bytes([0b10100000]) + bytes(31)])
    assert target.tolist() == [1, -1, 1] + [-1] * 45


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_damaged_linear_maps_are_refused(generator, tmp_path, kept):
    for file in generator.iterdir():
        data = file.read_bytes()
        (tmp_path / file.name).write_bytes(data[:kept] if file.name == LINEAR_FILE else data)
    with pytest.raises(UserError, match=LINEAR_FILE):
        Generator(tmp_path)


def test_a_square_that_would_leave_the_mouth_is_refused():
    with pytest.raises(ValidationError, match="78 of 128"):
        IircConfig(network="plain", size=128)


@pytest.mark.slow
def test_each_loss_reaches_the_weights_alone_and_none_does_at_zero(
    few, offline_pack, tmp_path, monkeypatch
):
    saved = []
    monkeypatch.setattr(training, "save_generator", lambda painter, *_: saved.append(painter))
    prepared = training.prepare(*few, IircConfig(), 0)

    def trained(**weights):
        iirc = dict.fromkeys(WEIGHTS, 0) | weights | {"width": 4}
        config = DeidConfig(steps=2, batch_size=2, iirc=iirc)
        train_iirc(*few, offline_pack.recogniser, tmp_path / "out", config, prepared=prepared)
        return torch.cat([weights.flatten() for weights in saved[-1].parameters()])

    untrained = trained()
    assert not saved[-1].unet.leave.weight.any()
    # These two are at their minimum until another loss has moved the network.
    restraints, moved = ("roughness_weight", "straying_weight"), trained(tone_weight=1)
    for name in WEIGHTS:
        if name in restraints:
            assert not torch.equal(trained(tone_weight=1, **{name: 1}), moved), name
        else:
            assert not torch.equal(trained(**{name: 1}), untrained), name


@pytest.mark.slow
def test_the_papers_size_trains_and_hides_its_square(few, offline_pack, tmp_path):
    config = DeidConfig(**yaml.safe_load(PAPER.read_text()) | {"steps": 2, "batch_size": 2})
    metrics = train_iirc(*few, offline_pack.recogniser, tmp_path / "paper", config)
    assert (metrics["steps"], metrics["skipped_steps"]) == (2, 0)
    model, crops = Generator(tmp_path / "paper"), few[0].crops(np.array([0, 0]))
    crops[1, 37:104, 23:89] = 0
    new, masks, *_ = model.replace(crops, model.targets([bytes(32)] * 2))
    assert np.array_equal(*new)
    assert (masks[0, 70] == 1).sum() == pytest.approx(78 * 112 / 128, abs=2)


@pytest.mark.slow
def test_a_resumed_run_gives_the_same_bytes_whatever_it_would_fit_now(
    few, offline_pack, quick, generator, tmp_path
):
    def kill(step, _):
        if step == 2:
            raise KilledError

    config = quick.model_copy(update={"checkpoint_seconds": 0})
    arguments = (*few, offline_pack.recogniser, tmp_path / "out", config, tmp_path / "state")
    with pytest.raises(KilledError):
        train_iirc(*arguments, kill)
    assert not (tmp_path / "out").exists()
    steps, other = [], training.prepare(*few, quick.iirc, seed=1)
    other.coordinates.axes.neg_()
    train_iirc(*arguments, lambda step, _: steps.append(step), prepared=other)
    assert steps == [2, 3]
    for file in generator.iterdir():
        assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes(), file.name


@pytest.mark.slow
def test_a_short_training_learns_and_gives_new_people(few, offline_pack, tmp_path):
    faces, embeddings = few
    config, logs = DeidConfig(steps=50, iirc={"width": 4}, batch_size=4), []
    guide, out = offline_pack.recogniser, tmp_path / "out"
    train_iirc(faces, embeddings, guide, out, config, log=lambda _, values: logs.append(values))
    misses = [values["new_identity_loss"] for values in logs]
    assert np.mean(misses[-10:]) < np.mean(misses[:10])
    model, crops = Generator(out), faces.crops(np.arange(len(faces)))
    targets = model.targets(keyed_secrets(b"key", np.arange(48) // 4))
    new = Recogniser(guide).embed(model.replace(crops, targets).crops)

    def rank1(scores):
        return np.mean(faces.identities[scores.argmax(1)] == faces.identities)

    assert rank1(new @ new.T - np.eye(48)) > 0.8
    assert rank1(new @ embeddings.T) < 0.4


def test_too_few_people_are_refused(few, offline_pack, quick, tmp_path):
    faces, embeddings = few[0].select(np.arange(8)), few[1][:8]
    with pytest.raises(UserError, match="2 people"):
        train_iirc(faces, embeddings, offline_pack.recogniser, tmp_path / "out", quick)


def test_slower_hardware_and_less_data_get_fewer_steps():
    steps = [
        suggest_steps(260, "cpu", "fp32", 1),
        suggest_steps(260, "cpu", "fp32", 2),
        suggest_steps(260, "cpu", "bf16", 2),
        suggest_steps(4300, "cpu", "bf16", 2),
        suggest_steps(10**7, "cpu", "bf16", 64),
        suggest_steps(10**7, "cuda", "bf16", 2),
    ]
    assert steps == sorted(set(steps))
    assert suggest_steps(260, "cuda", "bf16", 2) == suggest_steps(260, "cpu", "bf16", 2)

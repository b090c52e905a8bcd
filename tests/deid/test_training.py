import numpy as np
import onnx
import pytest
import torch
from facewright.deid.audit import audit_release
from scipy.ndimage import uniform_filter
from sklearn.decomposition import PCA

from facewright.deid.candidate import make_candidate
from facewright.deid.config import AuditConfig, DeidConfig, suggest_steps
from facewright.deid.generator import Generator
from facewright.deid.identity_space import fit_space, sample_faces
from facewright.deid.iirc.losses import identity_losses, jitter, roughness, ssim
from facewright.deid.iirc.runtime import GENERATOR_FILE
from facewright.deid.iirc.training import train_iirc
from facewright.errors import UserError
from facewright.training.batches import to_images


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


def test_a_real_face_is_penalised_even_where_it_is_the_target(orl_faces, orl_embeddings):
    space = fit_space(np.asarray(orl_embeddings), orl_faces.identities, 128)
    real, originals = space.real[:8], space.real[-8:]
    losses = identity_losses(space, 3 * real, space.vectors(real), originals)
    assert losses["identity"].item() == pytest.approx(0, abs=1e-3)
    assert losses["separation"].item() == pytest.approx(1, abs=1e-2)


def test_generator_folder_holds_no_embedding_or_basis(generator, few):
    assert {file.name for file in generator.iterdir()} == {GENERATOR_FILE, "generator.json"}
    graph = onnx.load(generator / GENERATOR_FILE).graph
    assert [entry.name for entry in graph.input] == ["blanked", "identity"]
    space = fit_space(few[1], few[0].identities, 48)
    stored = [onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer]
    wide = [each.reshape(-1, 128) for each in stored if each.shape[-1:] == (128,)]
    rows = torch.nn.functional.normalize(torch.tensor(np.concatenate(wide)))
    assert (rows @ torch.cat([space.real, space.axes[:10]]).T).abs().max() < 0.6


def test_a_resumed_run_gives_the_same_bytes(few, offline_pack, quick, generator, tmp_path):
    def kill(step, _):
        if step == 2:
            raise KilledError

    config = quick.model_copy(update={"checkpoint_seconds": 0})
    arguments = (*few, offline_pack.recogniser, tmp_path / "out", config, tmp_path / "state")
    with pytest.raises(KilledError):
        train_iirc(*arguments, kill)
    assert not (tmp_path / "out").exists()
    steps = []
    train_iirc(*arguments, lambda step, _: steps.append(step))
    assert steps == [2, 3]
    resumed, whole = (folder / GENERATOR_FILE for folder in (tmp_path / "out", generator))
    assert resumed.read_bytes() == whole.read_bytes()


@pytest.mark.slow
def test_a_short_training_learns_and_gives_new_people(few, offline_pack, tmp_path):
    faces, embeddings = few
    unseen = np.isin(faces.identities, faces.identities[:8])
    seen, known = faces.select(~unseen), embeddings[~unseen]
    sample = sample_faces(seen.identities, seed=0)
    space = fit_space(known[sample], seen.identities[sample], 48)
    crops, own = seen.crops(np.arange(len(seen))), space.vectors(torch.tensor(known)).numpy()

    def error_after(steps):
        config = DeidConfig(steps=steps, iirc={"width": 8}, batch_size=4)
        train_iirc(seen, known, offline_pack.recogniser, tmp_path / str(steps), config)
        rebuilt = Generator(tmp_path / str(steps)).replace(crops, own).crops
        return np.abs(rebuilt.astype(float) - crops).mean()

    assert error_after(80) < 0.9 * error_after(1)
    candidate = make_candidate(
        faces, embeddings, offline_pack.recogniser, tmp_path / "80", b"key", tmp_path / "candidate"
    ).faces
    # Any blend of only ten people looks like one of them.
    limits = AuditConfig(max_impersonation=1)
    audit = audit_release(faces, embeddings, candidate, unseen, offline_pack, limits)
    assert (audit.verdict, audit.reasons) == ("passed", [])
    assert audit.metrics()["released_rank1"] > 0.8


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

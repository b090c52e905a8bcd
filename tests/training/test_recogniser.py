import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from facewright.errors import UserError
from facewright.models.embed import Recogniser
from facewright.models.gradients import to_torch
from facewright.similarity.groups import Groups
from facewright.similarity.vectors import normalise
from facewright.training.batches import mirror
from facewright.training.centres import class_means
from facewright.training.config import TrainConfig
from facewright.training.ranks import Ranks
from facewright.training.recogniser import train_recogniser
from facewright.training.step import seeded

BRIEF = TrainConfig(steps=3, batch_size=4, sample_rate=0.5, checkpoint_seconds=0)


def some_people(faces, start, stop):
    return np.isin(faces.identities, np.unique(faces.identities)[start:stop])


def pair_scores(embeddings, identities):
    pairs = np.triu_indices(len(identities), 1)
    return (identities[:, None] == identities)[pairs], (embeddings @ embeddings.T)[pairs]


def separation(same, scores):
    """The gap between genuine and impostor scores, in standard deviations."""
    spread = np.sqrt((scores[same].var() + scores[~same].var()) / 2)
    return (scores[same].mean() - scores[~same].mean()) / spread


def test_fine_tuning_fits_the_training_people_and_spares_unseen_ones(
    orl_faces, orl_embeddings, offline_pack, tmp_path
):
    seen, out = some_people(orl_faces, 0, 8), tmp_path / "model.onnx"
    config = TrainConfig(steps=20, batch_size=16, learning_rate=2e-4)
    train_recogniser(orl_faces.select(seen), offline_pack.recogniser, out, config)

    def teacher_and_student(mask):
        student = Recogniser(out).embed(orl_faces.crops(np.flatnonzero(mask)))
        return (pair_scores(e, orl_faces.identities[mask]) for e in (orl_embeddings[mask], student))

    teacher, student = teacher_and_student(seen)
    assert separation(*student) > 1.01 * separation(*teacher)
    teacher, student = teacher_and_student(some_people(orl_faces, 8, 24))
    assert separation(*student) > 0.98 * separation(*teacher)
    assert roc_auc_score(*student) > roc_auc_score(*teacher) - 1e-4


def test_class_centres_start_at_the_teachers_means(orl_faces, orl_embeddings, offline_pack):
    identities = np.array([7, 1, 3, 7, 1, 7, 1, 1])
    rows = np.arange(8) * 40
    faces = orl_faces.select(rows).relabel(identities)
    people = Groups.of(identities, np.ones(8, bool))
    centres = class_means(to_torch(offline_pack.recogniser), faces, people, BRIEF, Ranks())[:, 0]
    means = [orl_embeddings[rows][identities == label].mean(0) for label in (1, 3, 7)]
    np.testing.assert_allclose(centres, normalise(np.array(means)), atol=1e-4)


@pytest.mark.parametrize("backbone", ["teacher", "micro"])
def test_interrupted_training_writes_the_same_bytes(
    noise_faces, offline_pack, tmp_path, backbone, capsys
):
    config = BRIEF.model_copy(update={"backbone": backbone})

    def train(name, *extras):
        out = tmp_path / name
        metrics = train_recogniser(noise_faces, offline_pack.recogniser, out, config, *extras)
        return metrics, out.read_bytes()

    def interrupt(step, values):
        if step == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train("resumed.onnx", tmp_path / "checkpoints", interrupt)
    assert not (tmp_path / "resumed.onnx").exists()
    steps = []
    resumed = train("resumed.onnx", tmp_path / "checkpoints", lambda step, _: steps.append(step))
    assert steps == [2, 3]
    assert resumed == train("whole.onnx")
    assert (resumed[0]["people"], resumed[0]["faces"]) == (3, 11)
    said = capsys.readouterr().err
    assert ("only 1.1 epochs" in said) == ("only 4 faces at once" in said) == (backbone == "micro")


def test_network_from_scratch_learns_and_can_teach_the_next(orl_faces, tmp_path):
    faces = orl_faces.select(some_people(orl_faces, 0, 3))
    first, second = tmp_path / "first.onnx", tmp_path / "second.onnx"
    config = TrainConfig(backbone="micro", steps=40, batch_size=16)
    train_recogniser(faces, tmp_path / "unused.onnx", first, config)
    train_recogniser(faces, first, second, BRIEF)
    assert first.read_bytes() != second.read_bytes()
    for model in (first, second):
        embeddings = Recogniser(model).embed(faces.crops(np.arange(len(faces))))
        assert separation(*pair_scores(embeddings, faces.identities)) > 2.5


def test_fewer_people_move_the_teacher_less(noise_faces, offline_pack, tmp_path):
    def change(faces):
        train_recogniser(faces, offline_pack.recogniser, tmp_path / "model.onnx", BRIEF)
        before, after = (
            torch.nn.utils.parameters_to_vector(to_torch(file).parameters())
            for file in (offline_pack.recogniser, tmp_path / "model.onnx")
        )
        return (after - before).norm() / before.norm()

    assert 0 < 2 * change(noise_faces) < change(noise_faces.relabel(np.arange(11))) < 1e-3


@pytest.mark.parametrize("rows", [[], [0], [0, 1, 2]])
def test_fewer_than_two_people_is_a_clear_error(noise_faces, tmp_path, rows):
    faces = noise_faces.select(np.array(rows, int)).relabel(np.full(len(rows), 5))
    with pytest.raises(UserError, match=f"training faces show {min(len(rows), 1)}"):
        train_recogniser(faces, tmp_path / "teacher.onnx", tmp_path / "model.onnx", BRIEF)
    assert not list(tmp_path.iterdir())


def test_about_half_of_the_faces_are_mirrored():
    with seeded(0):
        images = mirror(torch.tensor([0, 1]).expand(400, 1, 1, 2))
    assert (images.sum(3) == 1).all()
    assert 160 < images[..., 0].sum() < 240


@pytest.mark.gpu
@pytest.mark.parametrize("backbone", ["teacher", "micro", "mobilefacenet", "iresnet14", "vit_t"])
def test_a_gpu_trains_a_model_that_the_cpu_runs(orl_faces, offline_pack, tmp_path, backbone):
    faces, out = orl_faces.select(some_people(orl_faces, 0, 8)), tmp_path / "model.onnx"
    on_gpu = {"device": "cuda", "precision": "bf16", "mask_share": 0.1, "jitter": 0.5}
    config = TrainConfig(backbone=backbone, steps=150, batch_size=32, **on_gpu)
    logged = []
    metrics = train_recogniser(
        faces,
        offline_pack.recogniser,
        out,
        config,
        tmp_path / "saved",
        lambda _, values: logged.append(values),
        validation=faces,
    )
    assert metrics["skipped_steps"] == 0
    assert metrics["loss"] < logged[0]["loss"]
    embeddings = Recogniser(out).embed(faces.crops(np.arange(len(faces))))
    assert roc_auc_score(*pair_scores(embeddings, faces.identities)) > 0.9

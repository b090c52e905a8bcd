import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.profiler import profile

from facewright.training.centres import random_centres
from facewright.training.collectives import gather_rows
from facewright.training.config import TrainConfig
from facewright.training.margin import MarginSoftmax, open_cone
from facewright.training.partial_fc import PartialFC
from facewright.training.ranks import Ranks, join
from facewright.training.step import seeded

PLAIN = {"arc_margin": 0, "cosine_margin": 0, "scale": 64}
LOSSES = [
    TrainConfig(**PLAIN | settings)
    for settings in (
        {"arc_margin": 0.5},
        {"cosine_margin": 0.4},
        {"arc_margin": 0.3, "cosine_margin": 0.2, "scale": 32},
        {"adaptive_margin": 0.4},
        {"arc_margin": 0.5, "sub_centres": 3},
        {"cosine_margin": 0.4, "interclass_filter": 0.1},
    )
]


def textbook(embeddings, centres, labels, config, cone=False):
    """The loss, its gradients and the accuracy, from the papers' formulas in float64."""
    inputs = embeddings, centres = [x.double().requires_grad_() for x in (embeddings, centres)]
    cosines = F.cosine_similarity(embeddings[:, None, None], centres[None], dim=3).amax(2)
    own = F.one_hot(torch.as_tensor(labels), len(centres)).bool()
    if cone:
        cosines = 1 - (1 - cosines) / (1 - cosines[~own]).mean()
    lengths = embeddings.detach().norm(dim=1, keepdim=True)
    quality = ((lengths - lengths.mean()) / (lengths.std() + 1e-3) / 3).clamp(-1, 1)
    angles = cosines.acos() + config.arc_margin - config.adaptive_margin * quality
    added = config.cosine_margin + config.adaptive_margin * (1 + quality)
    others = cosines.where(cosines <= config.interclass_filter, -torch.inf)
    logits = config.scale * others.where(~own, angles.cos() - added)
    loss = (logits.logsumexp(1) - logits[own]).mean()
    accuracy = (cosines[own] > others.where(~own, -torch.inf).amax(1)).double().mean()
    return [x.float() for x in (loss, accuracy, *torch.autograd.grad(loss, inputs))]


def problem(classes, config, faces=7):
    with seeded(classes):
        centres = torch.randn(classes, config.sub_centres, 64)
        return torch.randn(faces, 64), centres, torch.randint(classes, (faces,)).numpy()


def ours(embeddings, head, labels, config, ranks, cone=False):
    """The same four from this rank's faces and classes, and the classes that it sampled."""
    own = embeddings[ranks.own(len(labels))].clone().requires_grad_()
    sampled = head.sample(labels)
    gathered = gather_rows(own, len(labels), ranks)
    cosines, targets = head.score(gathered, labels)
    if cone:
        cosines = open_cone(cosines, targets, ranks)
    softmax = MarginSoftmax(config, ranks).to(own.device)
    loss, accuracy = softmax(cosines, targets, gathered.norm(dim=1))
    loss.backward()
    [taken] = head.optimiser.param_groups[0]["params"]
    return [x.detach().cpu() for x in (loss, accuracy, own.grad / ranks.size, taken.grad, sampled)]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


@given(st.sampled_from(LOSSES), st.integers(2, 40), st.sampled_from([1, 0.5, 0.01]))
def test_loss_and_gradients_match_a_plain_softmax_over_the_sampled_classes(config, classes, rate):
    embeddings, centres, labels = problem(classes, config)
    with seeded(0):
        *actual, sampled = ours(
            embeddings, PartialFC(centres, 0, rate, 1, 0), labels, config, Ranks()
        )
    assert max(rate * classes, 2) <= len(sampled) <= max(rate * classes + 1, len(labels) + 1)
    columns = [sampled.tolist().index(label) for label in labels]
    assert_close(actual, textbook(embeddings, centres[sampled], columns, config))


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("size", [1, 2, 3])
def test_loss_and_gradients_on_any_ranks_equal_a_plain_softmax(on_ranks, size, device):
    if device == "cuda" and torch.cuda.device_count() < size:
        pytest.skip(f"needs {size} GPUs")
    cases = [(classes, config, False, 1) for classes in (5, 11, 101) for config in LOSSES]
    cases += [(11, LOSSES[0], True, 1), (101, LOSSES[0], False, 0.2)]

    def job():
        results = []
        with join(device) as ranks:
            for classes, config, cone, rate in cases:
                embeddings, centres, labels = problem(classes, config)
                own = ranks.own(classes)
                head = PartialFC(centres[own].to(device), own.start, rate, 1, 0)
                *values, sampled = ours(embeddings.to(device), head, labels, config, ranks, cone)
                results.append([*values, sampled + own.start])
        return results

    for (classes, config, cone, rate), *by_rank in zip(cases, *on_ranks(size, job), strict=True):
        losses, accuracies, *sharded = zip(*by_rank, strict=True)
        *gradients, sampled = map(torch.cat, sharded)
        assert (len(sampled) == classes) == (rate == 1)
        embeddings, centres, labels = problem(classes, config)
        columns = [sampled.tolist().index(label) for label in labels]
        expected = textbook(embeddings, centres[sampled], columns, config, cone)
        for loss, accuracy in zip(losses, accuracies, strict=True):
            assert_close([loss, accuracy, *gradients], expected)


def test_bf16_products_give_nearly_the_same_gradients():
    embeddings, centres, labels = problem(9000, LOSSES[0])
    head = PartialFC(centres, 0, 1, 1, 0, torch.bfloat16)
    actual = ours(embeddings, head, labels, LOSSES[0], Ranks())[:4]
    for got, wanted in zip(actual, textbook(embeddings, centres, labels, LOSSES[0]), strict=True):
        assert (got - wanted).norm() <= 0.01 * wanted.norm()


def test_every_class_gets_its_turn_as_a_negative():
    head = PartialFC(torch.zeros(50, 1, 2), 0, 0.1, 1, 0)
    with seeded(0):
        counts = torch.cat([head.sample(np.array([7, 7])) for _ in range(1000)]).bincount()
    assert counts[7] == 1000
    assert (counts[torch.arange(50) != 7] - 1000 * 4 / 49).abs().max() < 35


def test_sampled_rows_move_as_under_torch_sgd_and_the_others_stand_still(monkeypatch):
    monkeypatch.setattr("facewright.training.partial_fc._VALUES_IN_CACHE", 4 * 64)
    embeddings, centres, _ = problem(30, LOSSES[0], faces=3)
    moved, rows = centres.clone(), [row.clone().requires_grad_() for row in centres]
    head = PartialFC(moved, 0, 0.2, 0.1, 0.01)
    peer = torch.optim.SGD(rows, 0.1, momentum=0.9, weight_decay=0.01)
    with seeded(0):
        for _ in range(6):
            peer.zero_grad()
            labels = torch.randint(30, (3,)).numpy()
            *_, gradient, sampled = ours(embeddings, head, labels, LOSSES[0], Ranks())
            for row, values in zip(sampled, gradient, strict=True):
                rows[row].grad = values.clone()
            head.optimiser.step()
            peer.step()
    torch.testing.assert_close(moved, torch.stack(rows))
    assert 0 < (moved == centres).all(2).sum() < 24


def test_a_step_makes_nothing_the_size_of_all_centres_or_of_faces_by_classes():
    embeddings, centres, labels = problem(5000, LOSSES[0], faces=64)
    head = PartialFC(centres, 0, 0.1, 0.1, 0.01)
    with profile(profile_memory=True) as profiler:
        ours(embeddings, head, labels, LOSSES[0], Ranks())
        head.optimiser.step()
    largest = max(event.self_cpu_memory_usage for event in profiler.events())
    assert 0.05 * centres.nbytes < largest < 0.25 * centres.nbytes


@pytest.mark.parametrize("config", LOSSES[:3])
def test_a_face_is_always_pulled_towards_its_centre(config):
    own = torch.linspace(-1, 1, 201, requires_grad=True)
    cosines, targets = torch.stack([own, torch.ones(201)], dim=1), torch.zeros(201, dtype=int)
    MarginSoftmax(config, Ranks())(cosines, targets, torch.ones(201))[0].backward()
    assert own.grad.isfinite().all()
    assert (own.grad < 0).all()


def test_adaface_judges_quality_against_earlier_batches():
    def loss(*earlier):
        softmax = MarginSoftmax(LOSSES[3], Ranks())
        cosines, targets = torch.tensor([[0.2, 0.1], [0.3, 0.1]]), torch.zeros(2, dtype=int)
        for length in (*earlier, 20):
            value = softmax(cosines, targets, length + torch.tensor([-1.0, 1.0]))[0]
        return value

    assert loss(30) < loss() < loss(10)


@pytest.mark.parametrize("width", [1, 0.16])
def test_a_cone_of_any_width_opens_to_right_angles(width):
    open_space = torch.tensor([[0.8, 0.1, -0.3], [0.2, 0.0, 0.6]])
    opened = open_cone(1 - width * (1 - open_space), torch.tensor([0, 2]), Ranks())
    torch.testing.assert_close(opened, open_space)


@given(st.integers(7, 3000), st.integers(2, 7))
def test_first_centres_do_not_depend_on_the_number_of_ranks(classes, size):
    whole = random_centres(slice(0, classes), 4, LOSSES[0])
    shards = [random_centres(Ranks(r, size).own(classes), 4, LOSSES[0]) for r in range(size)]
    assert torch.equal(torch.cat(shards), whole)
    assert len(whole.unique(dim=0)) == classes

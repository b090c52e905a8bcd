import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from facewright.training.margin import Margin, margin_softmax, open_cone
from facewright.training.partial_fc import PartialFC, RowSGD
from facewright.training.step import seeded

MARGINS = [Margin(0.5, 0, 64), Margin(0, 0.4, 64), Margin(0.3, 0.2, 32)]


def textbook_loss(embeddings, centres, labels, margin):
    cosines = F.cosine_similarity(embeddings[:, None], centres[None], dim=2)
    own = F.one_hot(labels, len(centres)).bool()
    logits = margin.scale * cosines.where(~own, (cosines.acos() + margin.arc).cos() - margin.cosine)
    return (logits.logsumexp(1) - logits[own]).mean()


def problem(classes, faces=6):
    embeddings = torch.randn(faces, 64, requires_grad=True)
    return embeddings, torch.randn(classes, 64), torch.randint(classes, (faces,))


@given(st.sampled_from(MARGINS), st.integers(2, 40), st.sampled_from([1, 0.5, 0.01]))
def test_loss_and_gradients_match_a_plain_softmax_over_the_sampled_classes(margin, classes, rate):
    with seeded(classes):
        embeddings, centres, labels = problem(classes)
        head = PartialFC(centres.clone(), rate)
        loss = margin_softmax(*head(embeddings, labels), margin)
    to_embeddings, to_centres = torch.autograd.grad(loss, [embeddings, head.centres])
    sampled = to_centres.coalesce().indices()[0].tolist()
    assert len(sampled) >= max(rate * classes, 2)
    assert len(sampled) <= max(rate * classes + 1, len(labels) + 1)

    columns = torch.tensor([sampled.index(label) for label in labels])
    expected = textbook_loss(embeddings, centres.requires_grad_()[sampled], columns, margin)
    torch.testing.assert_close(
        [loss, to_embeddings, to_centres.to_dense()],
        [expected, *torch.autograd.grad(expected, [embeddings, centres])],
    )


def test_every_class_gets_its_turn_as_a_negative():
    head = PartialFC(torch.zeros(50, 2), 0.1)
    with seeded(0):
        counts = torch.cat([head.sample(torch.tensor([7, 7])) for _ in range(1000)]).bincount()
    assert counts[7] == 1000
    assert (counts[torch.arange(50) != 7] - 1000 * 4 / 49).abs().max() < 35


def test_sampled_rows_move_as_under_torch_sgd_and_the_others_stand_still():
    settings = {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}
    with seeded(0):
        _, centres, _ = problem(30)
        head = PartialFC(centres.clone(), 0.2)
        rows = [row.clone().requires_grad_() for row in centres]
        ours, peer = RowSGD(head.centres, **settings), torch.optim.SGD(rows, **settings)
        for _ in range(6):
            ours.zero_grad()
            peer.zero_grad()
            embeddings, _, labels = problem(30, faces=3)
            margin_softmax(*head(embeddings, labels), MARGINS[0]).backward()
            gradient = head.centres.grad.coalesce()
            for row, values in zip(gradient.indices()[0], gradient.values(), strict=True):
                rows[row].grad = values.clone()
            ours.step()
            peer.step()
    torch.testing.assert_close(head.centres, torch.stack(rows))
    assert 0 < (head.centres == centres).all(1).sum() < 24


@pytest.mark.parametrize("margin", MARGINS)
def test_a_face_is_always_pulled_towards_its_centre(margin):
    own = torch.linspace(-1, 1, 201, requires_grad=True)
    cosines = torch.stack([own, torch.ones(201)], dim=1)
    margin_softmax(cosines, torch.zeros(201, dtype=torch.long), margin).backward()
    assert own.grad.isfinite().all()
    assert (own.grad < 0).all()


def test_cosines_stay_float32_under_bf16():
    with seeded(0):
        embeddings, centres, labels = problem(5)
    head = PartialFC(centres, 1)
    with torch.autocast("cpu", torch.bfloat16):
        cosines, _ = head(embeddings, labels)
    assert torch.equal(cosines, head(embeddings, labels)[0])


@pytest.mark.parametrize("width", [1, 0.16])
def test_a_cone_of_any_width_opens_to_right_angles(width):
    open_space = torch.tensor([[0.8, 0.1, -0.3], [0.2, 0.0, 0.6]])
    opened = open_cone(1 - width * (1 - open_space), torch.tensor([0, 2]))
    torch.testing.assert_close(opened, open_space)

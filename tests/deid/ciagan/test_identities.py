import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from facewright.deid.ciagan.identities import Identities
from facewright.deid.ciagan.losses import contrastive, draw_references, proxy_nca, separation


def people(count, mixed):
    return Identities(np.random.default_rng(0).normal(size=(count, 48)).astype("f"), mixed)


@given(st.binary(min_size=32, max_size=32), st.sampled_from([(6, 3), (40, 6), (300, 6)]))
def test_a_secret_gives_one_mixture_in_which_nobody_has_half(secret, sizes):
    identities = people(*sizes)
    target = identities.mixture(secret)
    assert np.array_equal(target, identities.mixture(secret))
    assert target.sum() == pytest.approx(1)
    assert np.count_nonzero(target) == sizes[1]
    assert target.min() == 0 < target.max() < 0.5


def test_mixtures_differ_and_are_no_more_like_anybody_than_strangers_are():
    codes = np.random.default_rng(0).normal(size=(1000, 24)).astype("f")
    identities = Identities(codes, 6)
    targets = np.array([identities.mixture(bytes([n]) * 32) for n in range(200)])
    assert len(np.unique(targets > 0, axis=0)) == 200
    unit = codes / np.linalg.norm(codes, axis=1, keepdims=True)
    strangers = np.sort(unit @ unit.T, axis=1)[:, -2]
    assert (identities.code(targets) @ unit.T).max() / np.sqrt(24) <= np.median(strangers) + 1e-5


@given(st.lists(st.integers(0, 4), min_size=2, max_size=12))
def test_a_face_never_gets_its_own_identity_if_the_batch_has_another(labels):
    labels = torch.tensor(labels)
    weights = draw_references(labels, mixed=3)
    others = (labels[:, None] != labels).sum(1)
    assert torch.allclose(weights.sum(1), torch.ones(len(labels)))
    assert not (weights * (labels[:, None] == labels))[others > 0].any()
    members = (weights > 0).sum(1)
    assert (members[::2] == 1).all()
    assert torch.equal(members[1::2], others[1::2].clamp(1, 3))


def test_proxy_nca_matches_its_definition():
    generator = torch.Generator().manual_seed(0)
    vectors, proxies = (F.normalize(torch.randn(n, 8, generator=generator)) for n in (5, 4))
    labels, losses = torch.tensor([0, 3, 3, 1, 2]), []
    for vector, label in zip(vectors, labels, strict=True):
        near = [torch.exp(-(torch.dist(3 * vector, 3 * proxy) ** 2)) for proxy in proxies]
        losses.append(-torch.log(near[label] / sum(near[:label] + near[label + 1 :])))
    assert proxy_nca(vectors, 2 * proxies, labels) == pytest.approx(np.mean(losses), abs=1e-4)


def test_contrastive_pulls_one_person_together_and_pushes_others_only_to_the_margin():
    second = torch.tensor([[0.6, 0], [0.6, 0], [1.3, 0]])
    losses = contrastive(torch.zeros(3, 2), second, torch.tensor([True, False, False]))
    assert losses.tolist() == pytest.approx([0.36, 0.16, 0])
    faces = torch.tensor([[1.0, 0, 0], [0, 0, 1]])
    assert separation(faces, 5 * torch.eye(2, 3)).tolist() == pytest.approx([1, 0], abs=1e-3)

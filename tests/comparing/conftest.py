import numpy as np
import pytest

from facewright.evaluation.all_pairs import all_pairs
from facewright.evaluation.config import EvaluateConfig
from facewright.evaluation.subsets import Subset
from facewright.reports.comparison import Entrant

FACES_EACH, DIM = 6, 24


def embed(noise, people, world, seed):
    """Embed people who differ in difficulty. `noise` is one level, or the women's and the men's."""
    shared, own = np.random.default_rng(world), np.random.default_rng([world, seed + 1])
    identities = np.repeat(np.arange(people), FACES_EACH)
    level = np.resize(noise, people) * shared.uniform(0.6, 1.4, people)
    scatter = shared.normal(size=(len(identities), DIM)) + 0.3 * own.normal(
        size=(len(identities), DIM)
    )
    faces = shared.normal(size=(people, DIM))[identities] + level[identities, None] * scatter
    return (faces / np.linalg.norm(faces, axis=1, keepdims=True)).astype(np.float32), identities


@pytest.fixture(scope="session")
def simulate():
    return embed


@pytest.fixture(scope="session")
def entrant():
    def entrant(name, noise, *, people=60, world=0, seed=0, groups=True, ms=40.0, resamples=200):
        embeddings, identities = embed(noise, people, world, seed)
        women = identities % 2 == 0
        sexes = {"gender_female": women, "gender_male": ~women} if groups else {}
        subsets = {key: Subset.between(x, x, "gender") for key, x in sexes.items()}
        config = EvaluateConfig(resamples=resamples)
        result = all_pairs(embeddings, identities, config, subsets, photos=[world])
        if ms:
            result.figures.update({"latency/median_ms": ms, "latency/track": 100})
            result.about["cpu"] = "A CPU"
        return Entrant(name, "simulated", {"held_out": result})

    return entrant

import numpy as np
import pytest

from facewright.similarity.vectors import normalise


@pytest.fixture
def simulate():
    """Draw a model's embeddings: a centre per person, with noise that differs between people."""
    random = np.random.default_rng(0)

    def draw(identities, noise, dim=16):
        people = identities.max() + 1
        centres = random.standard_normal((people, dim))[identities]
        spread = noise * random.lognormal(0, 0.3, (people, 1))[identities]
        return normalise(centres + spread * random.standard_normal(centres.shape))

    return draw

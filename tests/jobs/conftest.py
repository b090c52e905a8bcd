import numpy as np
import pytest


@pytest.fixture(scope="session")
def planted():
    """Vectors of 20 people with 10 faces each, and their labels.

    Row 0 is a stranger, row 10 is filed under the wrong person, and row 21 is a copy of row 20.
    """
    rng, people = np.random.default_rng(0), np.arange(20).repeat(10)
    vectors = rng.normal(size=(20, 128))[people] + 0.6 * rng.normal(size=(200, 128))
    vectors[0], vectors[21] = rng.normal(size=128), vectors[20]
    people[10] = 5
    return vectors, [f"Person no {person}" for person in people]

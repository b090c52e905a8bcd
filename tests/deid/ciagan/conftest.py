import numpy as np
import pytest

from facewright.deid.ciagan.training import train_ciagan
from facewright.deid.config import DeidConfig


@pytest.fixture(scope="session")
def brief():
    small = {"size": 32, "width": 4, "pretraining_share": 0.6}
    return DeidConfig(method="ciagan", steps=3, batch_size=4, ciagan=small)


@pytest.fixture(scope="session")
def ciagan(orl_faces, orl_embeddings, offline_pack, brief, tmp_path_factory):
    """A CIAGAN barely trained on 30 ORL people, its arguments, and rows of the other ten."""
    people = np.unique(orl_faces.identities)
    rows = np.concatenate([np.flatnonzero(orl_faces.identities == x)[:4] for x in people[:30]])
    call = {
        "faces": orl_faces.select(rows),
        "embeddings": np.asarray(orl_embeddings[rows]),
        "guide": offline_pack.recogniser,
    }
    out = tmp_path_factory.mktemp("ciagan") / "generator"
    train_ciagan(**call, out=out, config=brief)
    unseen = [np.flatnonzero(orl_faces.identities == x)[:3] for x in people[30:]]
    return out, call, np.concatenate(unseen)

import numpy as np
import pytest
import torch.distributed as dist

from facewright.deid.ciagan.training import train_ciagan
from facewright.deid.config import DeidConfig
from facewright.deid.generator import Generator


@pytest.mark.slow
def test_two_ranks_train_one_ciagan_in_several_passes(
    on_ranks, orl_faces, orl_embeddings, offline_pack, tmp_path
):
    rows = np.flatnonzero(np.isin(orl_faces.identities, np.unique(orl_faces.identities)[:6]))
    faces, embeddings = orl_faces.select(rows), np.asarray(orl_embeddings[rows])
    small = {"size": 32, "width": 4}
    config = DeidConfig(method="ciagan", steps=2, batch_size=10, faces_per_pass=4, ciagan=small)
    call = {"embeddings": embeddings, "guide": offline_pack.recogniser, "config": config}

    first, second = on_ranks(
        2, lambda: train_ciagan(faces, out=tmp_path / str(dist.get_rank()), **call)
    )
    assert first == second
    assert (first["steps"], first["skipped_steps"], first["training_photos"]) == (2, 0, len(rows))
    assert [folder.name for folder in tmp_path.iterdir()] == ["0"]
    assert Generator(tmp_path / "0").card.target_dims == 6
